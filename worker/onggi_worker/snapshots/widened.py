"""Records each mode that a pack is about to widen, so that it can be restored after a kill."""

import contextlib
import os
import stat
from urllib.parse import quote, unquote_to_bytes

from onggi_worker.snapshots.entries import MAX_PATH_BYTES
from onggi_worker.snapshots.folders import Folder, grafts

_PLAIN = os.O_NOFOLLOW | os.O_NONBLOCK


def notes_name(home: bytes) -> bytes:
    """Returns the record's name, which has the home's inode number so that no user's file has it.

    A file of this name is neither packed nor kept.
    """
    return b".onggi-widened.v1.%d" % os.stat(home).st_ino


def _widened(mode: int) -> int:
    return mode | stat.S_IRUSR | (stat.S_IXUSR if stat.S_ISDIR(mode) else 0)


def note(home: bytes, path: bytes, status: os.stat_result) -> None:
    if _widened(status.st_mode) == status.st_mode:
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | _PLAIN
    with (
        contextlib.suppress(OSError),  # A full disk must not stop a pack.
        open(os.open(os.path.join(home, notes_name(home)), flags, 0o600), "w") as file,
    ):
        file.write(f"{status.st_ino} {status.st_mode} {quote(path)}\n")


def put_back(home: bytes) -> None:
    """Restores the modes that are still widened, and removes the record."""
    with contextlib.suppress(OSError):
        notes = os.path.join(home, notes_name(home))
        with open(os.open(notes, os.O_RDONLY | _PLAIN), "rb") as file:
            while line := file.readline(4 * MAX_PATH_BYTES):
                with contextlib.suppress(OSError, ValueError):
                    number, mode, path = line.split()
                    _restore_mode(home, unquote_to_bytes(path), int(number), int(mode))
        os.unlink(notes)


def _restore_mode(home: bytes, path: bytes, number: int, mode: int) -> None:
    first, *rest = path.split(b"/")
    *above, name = grafts().get(first, first), *rest
    with contextlib.ExitStack() as opened:
        parent = None
        for each in (home, *above):
            parent = opened.enter_context(contextlib.closing(Folder.open(each, parent))).descriptor
        status = os.lstat(name, dir_fd=parent)
        if (status.st_ino, status.st_mode) == (number, _widened(mode)):
            os.chmod(name, stat.S_IMODE(mode), dir_fd=parent)
