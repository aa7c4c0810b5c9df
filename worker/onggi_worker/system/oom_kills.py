"""Tells the OOM killer's SIGKILL from anyone else's.

The kernel names no victim, but it counts each kill just before it sends the signal. So a session
that is killed soon after the count rose is taken to be that victim. The keeper samples
whenever it wakes: as a child ends, and shortly after any session has printed.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterable

_DYING_SECONDS = 10  # a large process takes a while to give its memory back
_COUNTERS = (
    "/etc/oom-kills",  # a local sandbox's
    "/sys/fs/cgroup/memory.events",  # a container's, in version 2 and in version 1
    "/sys/fs/cgroup/memory/memory.oom_control",
    "/proc/vmstat",  # the whole machine's
)


class OomKills:
    def __init__(self, counters: Iterable[str] = _COUNTERS) -> None:
        self._counter = next(filter(os.path.exists, counters), os.devnull)
        self._count = self._read()
        self._unclaimed: deque[float] = deque(maxlen=64)  # when each was noticed

    def sample(self) -> None:
        count = self._read()
        self._unclaimed.extend(time.time() for _ in range(count - self._count))
        self._count = max(count, self._count)

    def claim(self, started_at: float) -> bool:
        """Whether a kill accounts for a session that has just been killed. Each does so once."""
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
