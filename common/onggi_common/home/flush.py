"""Flushes many files to disk, so that a power cut can no longer empty them.

A rename reaches the disk within seconds, but a file's content may take half a minute. So callers
flush files before they move them into place, and flush the folders that list them afterwards.
"""

import contextlib
import errno
import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from onggi_common.home.files import flush

# Above this many paths, one flush of the whole file system is faster, though it writes others'
# files.
FEW = 128
# Flushes that wait together share one commit of the file system's journal.
_THREADS = 8
_LARGE_BYTES = 2**23
_LOOK_SECONDS = 0.01
_SYNC_FILE_RANGE_WRITE = 2
# The file is gone, or we may not read it, or its file system does not support flushing.
_CANNOT_BE_FLUSHED = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EINVAL)


def flush_paths(top: Path, paths: Iterable[str]) -> None:
    """Flushes those of `paths` that exist below `top`, and each folder above them up to `top`."""
    wanted: set[str] = set()
    for path in paths:
        while path not in wanted:  # The last of these is "", which is `top` itself.
            wanted.add(path)
            path = path.rpartition("/")[0]
        if len(wanted) > FEW:
            flush_file_system(top)
            return
    from concurrent.futures import ThreadPoolExecutor  # It is slow to import.

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(_flush_if_there, (f"{top}/{path}" for path in wanted)))


def flush_folder(top: Path) -> None:
    """Flushes the folder and everything in it."""
    flush_paths(top, (str(path.relative_to(top)) for path in top.rglob("*")))


def flush_file_system(folder: Path | int) -> None:
    """Flushes the whole file system that holds this folder, which may be given as a descriptor."""
    if sys.platform == "linux":
        import ctypes

        descriptor = os.dup(folder) if isinstance(folder, int) else os.open(folder, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
    else:
        os.sync()


@contextlib.contextmanager
def writing_ahead(top: str) -> Iterator[None]:
    """Starts writing large files to disk while they arrive, so that their final flush is short."""
    ended = threading.Event()
    if sys.platform == "linux":
        threading.Thread(target=_follow, args=(top, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _follow(top: str, ended: threading.Event) -> None:
    begun: dict[int, int] = {}  # How many bytes of each inode we have started to write.
    rest = _LOOK_SECONDS
    while not ended.wait(rest):
        paths = [f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names]
        for path in paths:
            with contextlib.suppress(OSError):  # rsync may have just renamed the file.
                found = os.lstat(path)
                if found.st_size - (start := begun.get(found.st_ino, 0)) >= _LARGE_BYTES:
                    begun[found.st_ino] = found.st_size
                    _start_writing(path, start, found.st_size - start)
        # With many files, poll less often, so that we do not take CPU time from the transfer.
        rest = _LOOK_SECONDS * (1 + len(paths) / 100)


def _start_writing(path: str, start: int, length: int) -> None:
    """Starts writeback. Unlike a flush, it commits no journal, and the flush reports any error."""
    import ctypes

    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    span = map(ctypes.c_int64, (start, length))
    ctypes.CDLL(None).sync_file_range(descriptor, *span, _SYNC_FILE_RANGE_WRITE)
    os.close(descriptor)


def _flush_if_there(path: str) -> None:
    try:
        # A link is flushed with its folder, and opening a pipe would block.
        if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
            flush(Path(path))
    except OSError as error:
        if error.errno not in _CANNOT_BE_FLUSHED:
            raise
