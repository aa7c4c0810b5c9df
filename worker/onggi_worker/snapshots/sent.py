"""Remembers what the stream holds so far, compactly enough for a home of millions of files.

Stamps and digests here come from `hash`, which is fast. They are compared only within this process.
"""

import os
from array import array
from bisect import bisect_right
from dataclasses import dataclass, field

from onggi_worker.snapshots.entries import Extents, TarEntry

# This replaces the stamp of an entry that may change without its stamp changing, so that the next
# walk reads it again.
DOUBTFUL = 0


def stamp(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def facts(entry: TarEntry) -> int:
    """Returns a hash of the entry's metadata."""
    attributes = tuple(entry.attributes.items())
    return hash((entry.kind, entry.mode, entry.mtime_ns, entry.size, entry.target, attributes))


@dataclass(slots=True)
class SentFile:
    facts: int
    blocks: "array[int]" = field(default_factory=lambda: array("q"))
    extents: Extents | None = None  # Only a file that can be patched has these.

    def can_become(self, entry: TarEntry) -> bool:
        """Whether patches can turn this file into `entry`. They cannot make new holes."""
        if self.extents is None:
            return False
        now = entry.extents()
        for start, length in self.extents:
            if start < entry.size:
                index = bisect_right(now, start, key=lambda run: run[0]) - 1
                if index < 0 or sum(now[index]) < min(start + length, entry.size):
                    return False
        return True


@dataclass(slots=True)
class SentFolder:
    facts: int | None = None
    folders: dict[bytes, "SentFolder"] = field(default_factory=dict)
    files: dict[bytes, SentFile] = field(default_factory=dict)  # Only large or doubtful files.
    _names: bytes = b""
    _stamps: bytes = b""

    def stamps(self) -> dict[bytes, int]:
        return dict(zip(self._names.split(b"/"), array("q", self._stamps), strict=False))

    def keep(self, stamps: dict[bytes, int]) -> None:
        self._names, self._stamps = b"/".join(stamps), array("q", stamps.values()).tobytes()

    def forget(self, name: bytes) -> None:
        self.folders.pop(name, None)
        self.files.pop(name, None)


@dataclass
class Sent:
    home: SentFolder = field(default_factory=SentFolder)
    entries: int = 0
