"""The keeper's end of a snapshot's pause: it lets the programs go on, children first.

A parent that has been told of its child's stop may pass it on by stopping itself, as `script` and
`su --pty` do. So it gets a turn to do that, and is continued again, before its own parent goes on.
"""

import contextlib
import math
import os
import signal
import time
from collections.abc import Iterable

# A program that has used this much of a processor since it went on has had its turn.
_TURN_TICKS = 3
# For all of them together. Only a machine that is overloaded gives no turn so soon.
_LONGEST_SECONDS = 10


def resume(children_first: Iterable[int]) -> None:
    deadline = time.monotonic() + _LONGEST_SECONDS
    for pid in children_first:
        with contextlib.suppress(OSError):  # It has gone.
            try:
                was_told = _has_news_of_a_child(pid)
            finally:
                os.kill(pid, signal.SIGCONT)
            if was_told:
                _see_through_turn(pid, deadline)


def _has_news_of_a_child(pid: int) -> bool:
    pending = _read(pid, "status").partition(b"\nShdPnd:")[2].partition(b"\n")[0]
    return bool(int(pending or b"0", 16) >> (signal.SIGCHLD - 1) & 1)


def _see_through_turn(pid: int, deadline: float) -> None:
    enough = math.inf
    while time.monotonic() < deadline:
        state, *fields = _read(pid, "stat").rpartition(b")")[2].split()
        ticks = int(fields[10]) + int(fields[11])
        enough = min(enough, ticks + _TURN_TICKS)
        if state == b"T":
            os.kill(pid, signal.SIGCONT)
        if state not in b"RDT" or ticks >= enough:
            return
        time.sleep(0.0005)


def _read(pid: int, part: str) -> bytes:
    # The keeper stays small, and `onggi_worker.system.proc` would bring pathlib with it.
    with open(f"/proc/{pid}/{part}", "rb") as file:
        return file.read()
