"""Tells a directory from another clone of its project, without writing a mark into it.

The oldest entries at its top and in its `.git` seldom change. A move or an `rsync -a` keeps their
modification times, while a new clone or checkout has its own.
"""

import contextlib
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

Landmarks = dict[str, int]

_EACH = 16
_SECOND = 10**9
# Some packagers give every file a time near zero, which would match anywhere.
_EARLIEST = 10**9 * _SECOND


def landmarks(root: Path) -> Landmarks:
    """Gives the times of the oldest entries.

    They are keyed by a checksum of each name, since the record may outlive a purge.
    """
    found: Landmarks = {}
    for folder in ("", ".git"):
        found |= sorted(_times(root, folder).items(), key=lambda each: each[1])[:_EACH]
    return found


class DirectoryTimes:
    """The present times of a directory's entries, to compare with recorded landmarks."""

    def __init__(self, root: Path) -> None:
        self._now = _times(root, "") | _times(root, ".git")

    def matches(self, earlier: Mapping[str, int]) -> int:
        now = self._now
        return sum(_same(time, now[name]) for name, time in earlier.items() if name in now)


def _same(one: int, other: int) -> bool:
    """Some copying programs keep only whole seconds."""
    return one == other or min(one, other) == max(one, other) // _SECOND * _SECOND


def _times(root: Path, folder: str) -> Landmarks:
    times = {}
    with contextlib.suppress(OSError), os.scandir(root / folder) as entries:
        for entry in entries:
            if (time := entry.stat(follow_symlinks=False).st_mtime_ns) > _EARLIEST:
                times[f"{zlib.crc32(os.fsencode(f'{folder}/{entry.name}')):08x}"] = time
    return times
