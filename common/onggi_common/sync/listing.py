"""Lists one end of a sync. It goes a level at a time, so it never enters an excluded folder."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from onggi_common.sync.names import has_git
from onggi_common.sync.patterns import Patterns
from onggi_common.trees.files import digest

MOST_PATHS = 1_000_000


class Kind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    SPECIAL = "special"
    UNREADABLE = "unreadable"
    LEFT_OUT = "left out"


class Entry(NamedTuple):
    kind: Kind
    size: int = 0
    modified_ns: int = 0
    mode: int = 0
    link: str = ""


# Paths are relative, and a folder comes before its contents.
Listing = dict[str, Entry]
LEFT_OUT = Entry(Kind.LEFT_OUT)


def kind_of(path: str) -> Kind | None:
    """As in rsync, a link is followed only when the path ends with a slash."""
    try:
        return _entry(path).kind
    except (FileNotFoundError, NotADirectoryError):
        return None


def scan(
    root: str,
    only: str | None,
    patterns: Sequence[str],
    private: Collection[str],
    ignored: Callable[[Mapping[str, Entry]], Iterable[str]],
) -> Listing:
    """Lists everything under `root`, or just its child `only`.

    No pattern hides `only`, since the user asked for it. `private` holds the real paths of Onggi's
    own folders. `ignored` takes each level, and gives more paths to leave out.
    """
    base = os.path.join(os.path.realpath(root), "")
    excludes = Patterns(patterns)
    listing: Listing = {}
    paths = [only] if only else os.listdir(base) if os.path.lexists(base[:-1] or base) else []
    while paths:
        level: Listing = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                level[path] = _entry(base + path)
        for path, entry in level.items():
            excluded = path != only and excludes.match(path, entry.kind == Kind.FOLDER)
            if excluded or has_git(path) or base + path in private:
                level[path] = LEFT_OUT
        level |= dict.fromkeys(ignored(level), LEFT_OUT)
        listing |= level
        paths = []
        for path, entry in level.items():
            if entry.kind == Kind.FOLDER:
                paths += (f"{path}/{name}" for name in os.listdir(base + path))
            if len(listing) + len(paths) > MOST_PATHS:
                raise OSError(f"{root} holds over {MOST_PATHS:,} paths; copy fewer at a time")
    return listing


def digests(root: str, paths: Iterable[str]) -> list[str]:
    return [digest(os.path.join(root, path)) for path in paths]


def _entry(path: str) -> Entry:
    found = os.lstat(path)
    mode = found.st_mode & 0o777
    if stat.S_ISLNK(found.st_mode):
        return Entry(Kind.LINK, link=os.readlink(path))
    if stat.S_ISDIR(found.st_mode):
        readable = os.access(path, os.R_OK | os.X_OK)
        return Entry(Kind.FOLDER if readable else Kind.UNREADABLE, mode=mode)
    if stat.S_ISREG(found.st_mode):
        readable = os.access(path, os.R_OK)
        return Entry(
            Kind.FILE if readable else Kind.UNREADABLE, found.st_size, found.st_mtime_ns, mode
        )
    return Entry(Kind.SPECIAL)
