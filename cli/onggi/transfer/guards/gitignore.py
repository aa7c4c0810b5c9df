"""Stops a sandbox's `.gitignore` from deciding which of the user's files are uploaded next.

Everything that it ignores is recorded before it changes, so that a crash exposes nothing.
Afterwards the record is reduced to the files that git no longer ignores.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from onggi.credentials.held_back import is_ferment
from onggi.git.ignored import Ignores
from onggi.state import places, unignored
from onggi.text import listing
from onggi.ui.reporter import warn
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import fold
from onggi_common.trees.files import Disk
from onggi_common.trees.git import git, records
from onggi_common.trees.state import parents


@contextmanager
def holding_back(root: Path, changing: Collection[str]) -> Iterator[None]:
    """Wrap this around a transfer that writes or removes the `changing` paths."""
    root = root.resolve()
    disk = Disk(root)
    rules = (path.rpartition("/") for path in changing)
    folders = {folder for folder, _, name in rules if fold(name) == ".gitignore"}
    if _holds_excludes_file(root, changing):
        folders.add("")
    starts = [
        name for folder in filter(disk.is_directory, folders) for name in _inside(root, folder)
    ]
    if not starts:
        yield
        return
    arriving = {path for path in changing if not disk.lstat(path)}
    ignored, seen = _split_ignored(root, starts)
    earlier = unignored.recorded()
    # An interrupted transfer may have recorded a folder, which covers everything in it.
    ignored |= {path for path in seen if _is_within(root, path, earlier)}
    at_risk = {str(root / path) for path in ignored}
    places.remember(root)
    unignored.replace((), at_risk)
    yield
    disk = Disk(root)
    _, exposed = _split_ignored(root, filter(disk.lstat, ignored))
    exposed = {path for path in exposed - arriving if not is_ferment(path)}
    unignored.replace(at_risk, (str(root / path) for path in exposed))
    if names := sorted(path for path in exposed if str(root / path) not in earlier):
        warn(
            f"With the changed ignore rules, git no longer ignores these:\n{listing(names)}\n"
            "They are held back from uploads until you `git add` them. `teleport --include` and "
            "`sync up --include-ignored` send them."
        )


def _holds_excludes_file(root: Path, changing: Collection[str]) -> bool:
    """Whether one of the paths is `core.excludesFile`, as in a repository of dotfiles."""
    if not (top := Ignores(str(root)).top(str(root))):
        return False
    setting = git(Path(top), "config", "-z", "--type=path", "core.excludesFile", absent_ok=True)
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    path = Path(top, *records(setting, "\0") or [str(default)]).resolve()
    return path.is_relative_to(root) and fold(str(path.relative_to(root))) in map(fold, changing)


def _split_ignored(root: Path, paths: Iterable[str]) -> tuple[set[str], set[str]]:
    """Splits what lies at and below the paths into what git ignores and the rest.

    The rest holds files and nested repositories, but no plain folders.
    """
    disk, ignores = Disk(root), Ignores(str(root))
    ignored: set[str] = set()
    others: set[str] = set()
    level = set(paths)
    while level:
        # Every entry can be called a file, since git looks on the disk to see which are folders.
        ignored |= ignores.ignored_by_git(dict.fromkeys(level, Entry(Kind.FILE)))
        level -= ignored
        folders = {
            path
            for path in filter(disk.is_directory, level)
            if ignores.top(str(root / path)) != str(root / path)
        }
        others |= level - folders
        level = {name for folder in folders for name in _inside(root, folder)}
    return ignored, others


def _inside(root: Path, folder: str) -> list[str]:
    names = os.listdir(root / folder) if os.access(root / folder, os.R_OK | os.X_OK) else []
    return [os.path.join(folder, name) for name in names if name != ".git"]


def _is_within(root: Path, path: str, recorded: set[str]) -> bool:
    return any(f"{root}/{each}" in recorded for each in (path, *parents(path)))
