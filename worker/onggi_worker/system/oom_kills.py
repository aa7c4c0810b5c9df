"""Tells the OOM killer's SIGKILL from any other.

The kernel does not name the victim, but it counts each kill just before it sends the signal. So we
assume that a session which is killed soon after the count rose was the victim. The keeper samples
the count whenever it wakes: when a child exits, and shortly after any session prints.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterable

_DYING_SECONDS = 10  # A large process takes a while to free its memory and exit.
_COUNTERS = (
    "/sys/fs/cgroup/memory.events",  # the sandbox's, in cgroups version 2 and then version 1
    "/sys/fs/cgroup/memory/memory.oom_control",
    "/proc/vmstat",  # the whole machine's
)


class OomKills:
    def __init__(self, counters: Iterable[str] = _COUNTERS) -> None:
        self._counter = next(filter(os.path.exists, counters), os.devnull)
        self._count = self._read()
        self._unclaimed: deque[float] = deque(maxlen=64)  # When each kill was noticed.

    def sample(self) -> None:
        count = self._read()
        self._unclaimed.extend(time.time() for _ in range(count - self._count))
        self._count = max(count, self._count)

    def claim(self, started_at: float) -> bool:
        """Whether an OOM kill explains this session's death. Each kill is claimed only once."""
        self.sample()
        since = max(started_at, time.time() - _DYING_SECONDS)
        if recent := bool(self._unclaimed) and self._unclaimed[-1] > since:
            self._unclaimed.pop()
        return recent

    def _read(self) -> int:
        with contextlib.suppress(OSError, ValueError), open(self._counter, "rb") as file:
            words = file.read().split()
            return int(words[words.index(b"oom_kill") + 1])
        return 0
