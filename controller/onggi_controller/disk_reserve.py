"""Disk space and inodes that the controller reserves, and releases when its disk is full.

The reserve is many small files. They are deleted a few at a time, because a workspace can take
whatever space is freed.
"""

import contextlib
import os
from pathlib import Path

FULL = "the server's disk is full; free some space on it or delete a workspace, then try again"

_FOLDER = "spare.v1"
_PIECES, _PIECE_BYTES = 256, 2**18
# This much is enough for a transaction, or to start a sandbox.
_ROOM_BYTES, _ROOM_INODES = 2**20, 24


def _has(state: Path, size: int, inodes: int) -> bool:
    disk = os.statvfs(state)
    # A filesystem that makes inodes as it needs them reports none.
    return disk.f_bavail * disk.f_frsize >= size and (disk.f_favail >= inodes or not disk.f_files)


def make_room(state: Path) -> None:
    """Call before a write that must not fail. On a disk with room it is one system call."""
    with contextlib.suppress(OSError):  # the write itself will say what is wrong
        if _has(state, _ROOM_BYTES, _ROOM_INODES):
            return
        for piece in list((state / _FOLDER).iterdir()):
            piece.unlink(missing_ok=True)
            if _has(state, _ROOM_BYTES, _ROOM_INODES):
                return


def set_aside(state: Path) -> None:
    """Refills the reserve, as far as that leaves some of the disk free."""
    with contextlib.suppress(OSError):
        (folder := state / _FOLDER).mkdir(mode=0o700, exist_ok=True)
        for name in {str(number) for number in range(_PIECES)} - set(os.listdir(folder)):
            if not _has(state, 8 * _ROOM_BYTES, 8 * _ROOM_INODES):
                return
            with (folder / name).open("wb") as piece:
                os.posix_fallocate(piece.fileno(), 0, _PIECE_BYTES)
