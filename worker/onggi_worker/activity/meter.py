"""Which processes have used more CPU or I/O since the last look than an idle program does."""

import time
from collections.abc import Mapping

from onggi_worker.activity.processes import Process

_NOISE_CORES = 0.03
_NOISE_BYTES_A_SECOND = 8 * 2**10
# Over less, one clock tick would be work. Over more, a long silence would hide a recent burst.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 3.0, 30.0


class Meter:
    def __init__(self) -> None:
        self._since = time.monotonic()
        self._before: dict[tuple[int, int], tuple[float, int]] = {}

    def busy(self, processes: Mapping[int, Process], ours: Mapping[int, str]) -> list[str]:
        now = time.monotonic()
        seconds = min(max(now - self._since, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        used, names = {}, []
        for each in processes.values():
            if each.pid not in ours:
                key = each.pid, each.started
                cpu, moved = used[key] = each.cpu_seconds, each.bytes_moved()
                cpu_before, moved_before = self._before.get(key, (0, 0))
                if (
                    cpu - cpu_before > _NOISE_CORES * seconds
                    or moved - moved_before > _NOISE_BYTES_A_SECOND * seconds
                ):
                    names.append(f"the busy process {each.name}")
        # Several replicas ask, and must not cut a burst into pieces that each pass for noise.
        if names or now - self._since >= _SHORTEST_SECONDS:
            self._since, self._before = now, used
        return names
