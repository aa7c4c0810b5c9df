"""The keeper's half of a snapshot's pause: it resumes the programs, children first.

A parent that learns of its child's stop may react by stopping itself, as `script` and `su --pty`
do. So we let it run long enough to do that, and continue it again, before we resume its own parent.
"""

import contextlib
import math
import os
import signal
import time
from collections.abc import Iterable

# A program that has used this many CPU ticks since it resumed has had time to react.
_REACTION_TICKS = 3
# This limits the wait for all programs together. Only an overloaded machine reaches it.
_LONGEST_SECONDS = 10


def resume(children_first: Iterable[int]) -> None:
    deadline = time.monotonic() + _LONGEST_SECONDS
    for pid in children_first:
        with contextlib.suppress(OSError):  # The process has exited.
            try:
                was_signalled = _has_pending_sigchld(pid)
            finally:
                os.kill(pid, signal.SIGCONT)
            if was_signalled:
                _let_react(pid, deadline)


def _has_pending_sigchld(pid: int) -> bool:
    pending = _read(pid, "status").partition(b"\nShdPnd:")[2].partition(b"\n")[0]
    return bool(int(pending or b"0", 16) >> (signal.SIGCHLD - 1) & 1)


def _let_react(pid: int, deadline: float) -> None:
    enough = math.inf
    while time.monotonic() < deadline:
        state, *fields = _read(pid, "stat").rpartition(b")")[2].split()
        ticks = int(fields[10]) + int(fields[11])
        enough = min(enough, ticks + _REACTION_TICKS)
        if state == b"T":
            os.kill(pid, signal.SIGCONT)
        if state not in b"RDT" or ticks >= enough:
            return
        time.sleep(0.0005)


def _read(pid: int, part: str) -> bytes:
    # The keeper must stay small, and `onggi_worker.system.proc` would import pathlib.
    with open(f"/proc/{pid}/{part}", "rb") as file:
        return file.read()
