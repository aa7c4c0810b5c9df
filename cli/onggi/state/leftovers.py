"""Finds what a killed teleport left behind, so that the next one can remove it.

Each leftover has a file that its teleport keeps locked. The kernel releases a lock however the
process ends, so a lock that can be taken belongs to no running teleport.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

_PREFIX, _LOCK = "onggi-pack-", "lock"


@contextlib.contextmanager
def pack_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, held(Path(folder, _LOCK)):
        yield Path(folder)


def remove_pack_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # Other users share the temporary folder.
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                for _ in abandoned([folder / _LOCK]):
                    shutil.rmtree(folder)


@contextlib.contextmanager
def held(lock: Path) -> Iterator[None]:
    # The file gets its name only once it is locked, or it could be mistaken for an abandoned one.
    draft = lock.with_name(f".new-{lock.name}")
    with draft.open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(lock)
        yield


def abandoned(locks: Iterable[Path]) -> Iterator[Path]:
    for lock in locks:
        with contextlib.ExitStack() as held:
            try:
                fcntl.flock(held.enter_context(lock.open("r+")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, FileNotFoundError):
                continue
            # Its teleport may have finished and removed the file since we opened it.
            if lock.exists():
                yield lock
