"""Stops a pull that would make the next teleport send an edit that is now held back.

Such an edit is recognised by a skip-worktree or assume-unchanged mark, or by a rule about its
file's name. A sandbox could defeat either by renaming the file. It could also remove the mark by
untracking the file or causing a conflict. Git refuses to merge over a marked edit too.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from onggi.credentials.secret_files import READ_BYTES, SecretFiles
from onggi.errors import UsageError
from onggi.text import listing
from onggi.transfer.pull.outcome import Outcome
from onggi_common.trees.files import Disk, has_content
from onggi_common.trees.repositories import ASSUME_UNCHANGED, SKIP_WORKTREE
from onggi_common.trees.state import FILES, Section


def refuse_exposure(
    root: Path, outcome: Outcome, known: list[Section], indexes: Mapping[str, Callable[[], Section]]
) -> None:
    """`known` has the files that the sandbox has seen. `indexes` reads local indexes by prefix."""
    disk = Disk(root)

    def is_unsent(path: str) -> bool:
        return has_content(value := disk.value(path)) and all(it.get(path) != value for it in known)

    if marked := sorted(filter(is_unsent, _unmarked(outcome, indexes))):
        raise UsageError(
            "Nothing was changed. These have edits that git is told to overlook, and the workspace "
            "has moved, removed or changed them so that a teleport would send those:\n"
            f"{listing(marked)}\nCopy each one out of the project, run `git update-index "
            "--no-skip-worktree FILE`, the same with `--no-assume-unchanged`, and `git restore "
            "FILE`, and pull again."
        )
    if not (moved := {old: new for old, new in outcome.report.moved.items() if is_unsent(old)}):
        return
    rule = SecretFiles(root)
    if secret := sorted(at for at in moved if _disguises(root / at, rule, at, moved[at])):
        raise UsageError(
            "Nothing was changed. The workspace has renamed these, and under their new names a "
            f"teleport would not recognise the secrets in them:\n{listing(secret)}\n"
            "Put your edits of them aside, as with `git stash`, and pull again."
        )


def _unmarked(outcome: Outcome, indexes: Mapping[str, Callable[[], Section]]) -> Iterator[str]:
    """Gives the marked files that the pull would move, or whose entry would lose its mark."""
    gone = [path for path, value in outcome.after[FILES].items() if value is None]
    for prefix, here in indexes.items():
        entries = outcome.after.get(f"index:{prefix}", {})
        names = {name for name, entry in entries.items() if not _is_marked(entry)}
        names |= {path.removeprefix(prefix) for path in gone if path.startswith(prefix)}
        yield from (prefix + name for name in names if _is_marked(here().get(name)))


def _is_marked(entry: str | None) -> bool:
    return (entry or "").startswith((SKIP_WORKTREE, ASSUME_UNCHANGED))


def _disguises(file: Path, rule: SecretFiles, old: str, new: str) -> bool:
    with file.open("rb") as opened:
        content = opened.read(READ_BYTES)
    before, after = ({each.value for each in rule.secrets(at, content)} for at in (old, new))
    return bool(before - after)
