"""Finds the work that a patch cannot hold: other branches' commits, stashes and worktrees' edits.

We compare with the start of the run. Commits on the branch that the run began on do not count,
since the patch holds their changes.
"""

import contextlib
from pathlib import Path

from onggi_common.trees import stashes
from onggi_common.trees.git import Repository, TreeError, records
from onggi_common.trees.repositories import autostashes, read_control
from onggi_worker.runs.plumbing import ask
from onggi_worker.trees import worktrees
from onggi_worker.trees.inventory import commits_by_name

HEAD = ("rev-parse", "--verify", "--quiet", "HEAD")
_REFS = "--format=%(refname) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)"
_BRANCH, _STASH, _EDITS, _TAG = "branch", "the stash", "the edits in the worktree", "refs/tags/"
_DETACHED = "a detached HEAD"

# Maps a description of each ref, stash or worktree to its commit. The key `_BRANCH` maps to the
# name of the branch that is checked out.
History = dict[str, str]


def worktrees_of(directory: Path) -> set[Path]:
    with contextlib.suppress(TreeError):
        return {each.path for each in worktrees.linked(Repository.at(directory))}
    return set()


def history(directory: Path) -> History:
    """Returns {} if git cannot read the history, since a run needs only the files."""
    with contextlib.suppress(TreeError):
        return _history(Repository.at(directory))
    return {}


def _history(repository: Repository) -> History:
    listed = repository.git("for-each-ref", _REFS, "refs/heads", _TAG, "refs/notes")
    found = dict(line.partition(" ")[::2] for line in records(listed))
    found[_BRANCH] = ask(repository.directory, "symbolic-ref", "--quiet", "HEAD") or _DETACHED
    if found[_BRANCH] == _DETACHED:
        found[_DETACHED] = ask(repository.directory, *HEAD)
    for commit, message in stashes.read(repository).items():
        found[f'{_STASH} {commit[:8]} ("{message}")'] = commit
    for commit in autostashes(read_control(repository)):
        found[f"{_STASH} of an unfinished rebase or merge"] = commit
    for commit in worktrees.abandoned(repository):
        found[f"{_DETACHED} ({commit[:8]})"] = commit
    for worktree in worktrees.linked(repository):
        if worktree.head:
            found[f"the worktree {worktree.path}"] = worktree.head
        edits = worktrees.edits(worktree)
        if edits.commit or edits.left:
            found[f"{_EDITS} {worktree.path}"] = edits.commit or ""
    return found


def of(root: Path, path: str, before: History | None, *, linked: bool) -> list[str]:
    """Describes the omitted work in the repository at `path`.

    `linked` means that it is a submodule, of which the patch holds only the commit's id.
    """
    try:
        repository = Repository.at(root / path)
        lacks = _lacks(repository, before, linked)
        if linked and repository.status():
            lacks.append("the uncommitted changes")
    except TreeError:
        lacks = ["whatever is in a history that git cannot read"]
    return [f"{each} in {path}" if path else each for each in lacks]


def _lacks(repository: Repository, before: History | None, linked: bool) -> list[str]:
    now = _history(repository)
    branch, earlier = now.pop(_BRANCH), dict(before or {})
    stayed = earlier.pop(_BRANCH, branch) == branch
    safe = set(earlier.values())
    if before is None:  # A new clone's tags came from its remote.
        safe.update(commit for name, commit in now.items() if name.startswith(_TAG))
    if stayed and not linked and branch in now:
        safe.add(now[branch])
    new = {name: commit for name, commit in now.items() if not commit or commit not in safe}
    whole = [name for name in new if name.startswith((_STASH, _EDITS))]
    tips = {name: commit for name, commit in new.items() if name not in whole}
    counts = commits_by_name(repository, tips, filter(None, safe)) if tips else {}
    return [
        f"{count} commit{'s' * (count > 1)} on {name.removeprefix('refs/heads/')}"
        for name, count in counts.items()
    ] + whole
