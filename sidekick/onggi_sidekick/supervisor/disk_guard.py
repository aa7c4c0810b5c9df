"""Tells whether this sandbox is the one that uses up the reserve of the disk that all share.

It looks at the free space, more often as that nears the reserve. Inside the reserve, the sandbox is
charged for each fall in free space as far as its own use rose meanwhile. The kernel's count of what
its processes wrote tells that at once. Inodes, and filesystems that the kernel does not count,
need a walk with `du`, which follows no link.
"""

import contextlib
import os
import time

from onggi_sidekick.supervisor import children
from onggi_sidekick.supervisor.plan import SYSTEM_PATH

_SOONEST_SECONDS, _LATEST_SECONDS = 0.05, 10.0
_FASTEST_BYTES, _FASTEST_INODES = 4e9, 2e5  # a second
_INODE_RESERVE = 0.05
_IDLE_REST = 20  # times as long as a walk that found no growth
_REST_ENDING_FALL = 1 / 8  # of the space that was free when that walk began


class Account:
    """How much of one reserve the sandbox has taken."""

    def __init__(self, reserve: float) -> None:
        self.reserve = reserve
        # Too little to stop for: a woken workspace must be able to run a shell and git.
        self.trifle = reserve / 64
        self._last: tuple[float, int] | None = None
        self._taken = 0.0

    def overdrawn(self, free: float, used: int) -> bool:
        free = min(free, self.reserve)
        free_before, used_before = self._last or (free, used)
        self._last = free, used
        fall = free_before - free
        self._taken = max(0, self._taken + min(fall, max(0, used - used_before)))
        return self._taken > max(free / 4, self.trifle)


def bytes_written() -> int:
    """By the processes of our PID namespace, and those that they have reaped."""
    total = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/io", "rb", buffering=0) as file:
            total += int(file.read().partition(b"\nwrite_bytes:")[2].split()[0])
    return total


class _Walks:
    """Measures the home in a child process, whenever more of the reserve has gone."""

    def __init__(self, home: str, unit: str, reserve: float, free: int) -> None:
        self._command = ["du", "--summarize", "--one-file-system", unit, home]
        self._account = Account(reserve)
        self._free = free
        self._used = 0
        self._report: int | None = None
        self._began = self._rest_until = self._rest_above = 0.0

    def overdrawn(self, free: int) -> bool:
        if self._report is not None:
            return self._collect(self._report, free)
        if free >= self._account.reserve:  # what it writes while there is room is never charged
            self._account = Account(self._account.reserve)
        self._free = max(self._free, free)
        fall = min(self._free, self._account.reserve) - free
        resting = time.monotonic() < self._rest_until and free > self._rest_above
        if fall > self._account.trifle and not resting:
            self._free = free
            self._begin()
        return False

    def _begin(self) -> None:
        def become() -> None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            os.execvpe("du", self._command, {"PATH": SYSTEM_PATH})

        self._began = time.monotonic()
        self._report, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        try:
            children.fork(become, keep=[], output=writing)
        finally:
            os.close(writing)

    def _collect(self, report: int, free: int) -> bool:
        try:
            total = os.read(report, 4096).partition(b"\t")[0]
        except BlockingIOError:
            return False
        os.close(report)
        self._report = None
        if not total.isdigit():
            return False
        before, self._used = self._used, int(total)
        if self._used <= before:
            self._rest_until = time.monotonic() + _IDLE_REST * (time.monotonic() - self._began)
            self._rest_above = self._free * (1 - _REST_ENDING_FALL)
        return self._account.overdrawn(free, self._used)


class DiskGuard:
    def __init__(self, home: str, reserve_bytes: int) -> None:
        self._home = home
        disk = os.statvfs(home)
        # On a disk little larger than the reserve, all work would be inside it.
        self._reserve = min(reserve_bytes, disk.f_blocks * disk.f_frsize / 2)
        self._inode_reserve = disk.f_files * _INODE_RESERVE if reserve_bytes else 0
        self._free, inodes = self.free()
        self._writes = Account(self._reserve)
        self._sizes = _Walks(home, "--block-size=1", self._reserve, self._free)
        self._inodes = _Walks(home, "--inodes", self._inode_reserve, inodes)
        self._due = self._counted = 0.0
        self.tripped = False

    def free(self) -> tuple[int, int]:
        """Bytes and inodes."""
        disk = os.statvfs(self._home)
        return disk.f_bavail * disk.f_frsize, disk.f_favail

    def tend(self) -> float:
        """Look if it is time to, and give the seconds until it next is."""
        now = time.monotonic()
        if now >= self._due:
            self._due = now + _SOONEST_SECONDS
            with contextlib.suppress(OSError):  # out of processes or memory, which may pass
                self._due = now + min(max(self._look(now), _SOONEST_SECONDS), _LATEST_SECONDS)
        return self._due - now

    def _look(self, now: float) -> float:
        """Gives the seconds in which the fastest writer would reach a reserve."""
        before, (self._free, inodes) = self._free, self.free()
        if before != self._free or now - self._counted > 1:
            self._counted = now
            self.tripped |= self._writes.overdrawn(self._free, bytes_written())
        self.tripped |= self._sizes.overdrawn(self._free) | self._inodes.overdrawn(inodes)
        margins = (
            (self._free, self._reserve, _FASTEST_BYTES),
            (inodes, self._inode_reserve, _FASTEST_INODES),
        )
        seconds = [(free - reserve) / speed for free, reserve, speed in margins if reserve]
        return min(seconds, default=_LATEST_SECONDS)
