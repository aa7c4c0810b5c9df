"""Stops an undo or a redo that no longer fits what is checked out.

A journal entry's files and index belong to one branch. On another branch they would appear as edits
that nobody made. And moving a branch that is checked out elsewhere would leave all of its changes
staged there in reverse.
"""

from pathlib import Path

from onggi.errors import UsageError
from onggi.transfer.journal.store import Entry
from onggi.transfer.pull.outcome import Outcome
from onggi.transfer.refs import in_worktrees, short
from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository, git
from onggi_common.trees.repositories import SYMBOLIC, read_refs
from onggi_common.trees.state import FILES, Changes, Section, owner_of


def branches(root: Path, outcome: Outcome, prefixes: set[str]) -> Section:
    """Gives the checked-out branch, or "", of each repository that the outcome changes."""
    after = outcome.after
    changed = _with_files(after, prefixes) | {at for at in prefixes if after.get(f"refs:{at}")}
    return {at: _branch(root / at) for at in changed if Disk(root).lstat(f"{at}.git")}


def check(root: Path, entry: Entry) -> None:
    """An older entry does not record its branches, and is not checked."""
    before, then = entry["before"], entry.get("branches", {})
    with_files = _with_files(before, set(then))
    for prefix in filter(lambda at: Disk(root).lstat(f"{at}.git"), then):
        repository, now = Repository.at(root / prefix), _branch(root / prefix)
        refs, going_back = read_refs(repository), before.get(f"refs:{prefix}", {})
        moving = {name for name, old in going_back.items() if refs.get(name) != old}
        left = entry["after"].get(f"refs:{prefix}", {}).get("HEAD") or SYMBOLIC + then[prefix]
        own = {then[prefix], left.removeprefix(SYMBOLIC) if SYMBOLIC in left else ""}
        if now not in own:
            # A new branch at the same commit fits the files just as the old one does.
            alike = then[prefix] not in moving and refs.get(now) == refs.get(then[prefix], "")
            if (prefix in with_files and not alike) or "HEAD" in going_back or now in moving:
                raise UsageError(
                    f"Nothing was changed, as {repository.directory} has since been switched to "
                    f"{short(now) or 'a detached HEAD'}. Switch back to "
                    f"{short(left) or 'where it was'}, and try again."
                )
        if busy := moving & in_worktrees(repository) - {now}:
            raise UsageError(
                f"Nothing was changed, as {short(min(busy))} is checked out in another worktree. "
                "Switch that to another branch, and try again."
            )


def _branch(top: Path) -> str:
    return git(top, "symbolic-ref", "--quiet", "HEAD", absent_ok=True)[:-1]


def _with_files(changes: Changes, prefixes: set[str]) -> set[str]:
    """Gives the repositories whose files or index are among the changes."""
    owners = {owner_of(path, prefixes) for path in changes.get(FILES, ())}
    return {at for at in prefixes if at in owners or changes.get(f"index:{at}")}
