"""Keeps two teleports, syncs or pulls from running in one directory at once.

A transfer covers everything below its directory. So it takes an exclusive lock on that directory,
and a shared lock on each one above it. The kernel releases them however the process ends.
"""

import fcntl
import hashlib
import itertools
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from onggi import cancellation
from onggi.errors import OnggiError
from onggi.state.failures import reported
from onggi.transfer import moves
from onggi.ui.reporter import note
from onggi_common.home.paths import state_directory

_RETRY_SECONDS = 0.05
_wait_seconds = ContextVar("wait_seconds", default=0.0)


@contextmanager
def taking_turns(seconds: float = math.inf) -> Iterator[None]:
    """Makes `exclusive` wait for the lock, since a program may start several transfers at once."""
    token = _wait_seconds.set(seconds)
    try:
        yield
    finally:
        _wait_seconds.reset(token)


@contextmanager
def exclusive(directory: Path) -> Iterator[None]:
    """Fails at once if another transfer has this directory, or one above or below it."""
    directory = directory.resolve()
    locks = state_directory() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        for path in (*reversed(directory.parents), directory):
            # The path is case-folded, as a Mac accepts many spellings of one directory.
            name = hashlib.sha256(os.fsencode(str(path).casefold())).hexdigest()[:32]
            lock = held.enter_context((locks / name).open("a+"))
            kind = fcntl.LOCK_EX if path == directory else fcntl.LOCK_SH
            _take(lock, kind, path)
        # Every transfer starts here, so this is where its records are made to follow a move.
        with reported():
            moves.prepare_transfer(directory)
        yield


def _take(lock: IO[str], kind: int, path: Path) -> None:
    deadline = time.monotonic() + _wait_seconds.get()
    for attempt in itertools.count():
        try:
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise OnggiError(
                    f"Another teleport, sync or pull is under way in {path}. "
                    "Wait for it to end, then try again."
                ) from None
        if not attempt:
            note(f"Waiting for another teleport, sync or pull in {path}.")
        cancellation.sleep(_RETRY_SECONDS)
