"""Finds the processes that used more CPU or I/O since the last check than an idle program does."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onggi_worker.activity.jobs import Jobs
from onggi_worker.activity.processes import Process

_NOISE_CORES = 0.03
_NOISE_BYTES_A_SECOND = 8 * 2**10
# We clamp the period. In a shorter one a single clock tick would count as work, and in a longer one
# a long silence would hide a recent burst.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 3.0, 30.0
# The kernel counts small writes to one page of a file once, until it flushes that page about half a
# minute later.
_FLUSH_SECONDS = 60


class _Used(NamedTuple):
    cpu: float = 0
    moved: int = 0
    stored: int = 0
    stored_at: float = -math.inf
    was_moving: bool = False
    busy_at: float = -math.inf


class Meter:
    def __init__(self) -> None:
        self._since = time.monotonic()
        self._before: dict[tuple[int, int], _Used] = {}

    def busy(
        self, processes: Mapping[int, Process], ours: Mapping[int, str], jobs: Jobs
    ) -> list[str]:
        now = time.monotonic()
        seconds = min(max(now - self._since, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        used, names, has_burst = {}, [], False
        for each in processes.values():
            if each.pid not in ours:
                before = self._before.get(key := (each.pid, each.started), _Used())
                moved, stored = each.bytes_moved_and_stored()
                stored_at = now if stored > before.stored else before.stored_at
                is_moving = moved > before.moved
                burst = (
                    each.cpu_seconds - before.cpu > _NOISE_CORES * seconds
                    or moved - before.moved > _NOISE_BYTES_A_SECOND * seconds
                )
                # Steady small writes count for a server, which may store a row each second. They do
                # not count for a program that reads input, such as an agent writing its log.
                steady = is_moving and before.was_moving and now - stored_at < _FLUSH_SECONDS
                if is_busy := burst or (steady and not jobs.reads_input(each)):
                    names.append(_words(each))
                busy_at = now if is_busy else before.busy_at
                used[key] = _Used(each.cpu_seconds, moved, stored, stored_at, is_moving, busy_at)
                has_burst |= burst
        # Several replicas call this. Restarting the period each time could split a burst into
        # pieces that each look like noise.
        if has_burst or now - self._since >= _SHORTEST_SECONDS:
            self._since, self._before = now, used
        return names

    def just_busy(self, processes: Mapping[int, Process]) -> Iterator[str]:
        """Yields the processes that a previous check found busy, too recently to measure again."""
        for each in processes.values():
            before = self._before.get((each.pid, each.started), _Used())
            if time.monotonic() - before.busy_at < _SHORTEST_SECONDS:
                yield _words(each)


def _words(process: Process) -> str:
    return f"the busy process {process.name}"
