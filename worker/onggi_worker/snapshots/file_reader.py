"""Reads an open file's data, holes and extended attributes, while others may change them."""

import errno
import os
import stat

from onggi_worker.snapshots import entries
from onggi_worker.snapshots.entries import Extents


def attributes(descriptor: int) -> dict[bytes, bytes]:
    """Returns the `user.` attributes. Other kinds hold ids and labels of one machine only."""
    found = {}
    try:
        names = os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    for name in sorted(each for each in names if each.startswith("user.")):
        try:
            found[os.fsencode(name).removeprefix(b"user.")] = _attribute(descriptor, name)
        except OSError as error:
            if error.errno != errno.ENODATA:  # ENODATA means that it was just removed.
                raise
    return found


def _attribute(descriptor: int, name: str) -> bytes:
    try:
        return os.getxattr(descriptor, name)
    except PermissionError:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
    try:
        os.fchmod(descriptor, mode | stat.S_IRUSR)
        return os.getxattr(descriptor, name)
    finally:
        os.fchmod(descriptor, mode)


def read(descriptor: int, offset: int, count: int) -> bytes:
    data = b""
    while len(data) < count and (
        more := os.pread(descriptor, count - len(data), offset + len(data))
    ):
        data += more
    return data


def has_holes(status: os.stat_result) -> bool:
    return status.st_blocks * 512 < status.st_size


def extents(descriptor: int, size: int) -> Extents:
    runs: Extents = []
    end = 0
    try:
        while (start := os.lseek(descriptor, end, os.SEEK_DATA)) < size:
            # The last extent covers the rest, with its holes.
            last = len(runs) == entries.MAX_EXTENTS - 1
            end = size if last else min(size, os.lseek(descriptor, start, os.SEEK_HOLE))
            runs.append((start, end - start))
    except OSError as error:
        if error.errno != errno.ENXIO:  # ENXIO means that no more data follows.
            raise
    return runs
