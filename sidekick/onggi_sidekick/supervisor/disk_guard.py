"""Detects a sandbox that is using up the reserved space on a disk that all sandboxes share.

The guard polls the free space, more often as it nears the reserve. Once inside the reserve, the
sandbox is charged for each fall in free space, up to the growth of its own use in that time. The
kernel's count of the bytes that its processes wrote gives that growth at once. For inodes, and for
filesystems whose writes the kernel does not count, we run `du`, which follows no links.
"""

import contextlib
import os
import time

from onggi_common.sandbox import SYSTEM_PATH
from onggi_sidekick.supervisor import children

_SOONEST_SECONDS, _LATEST_SECONDS = 0.05, 10.0
# We assume that no writer takes more than this in a second.
_FASTEST_BYTES, _FASTEST_INODES = 4e9, 2e5
_INODE_RESERVE = 0.05
_IDLE_REST = 20  # After a walk that found no growth, wait this many times its duration.
_REST_ENDING_FALL = 1 / 8  # That wait ends once this share of the free space has gone.


class Account:
    """How much of one reserve the sandbox has taken."""

    def __init__(self, reserve: float) -> None:
        self.reserve = reserve
        # Using this little never stops a sandbox, so a woken workspace can run a shell and git.
        self.allowance = reserve / 64
        self._last: tuple[float, int] | None = None
        self._taken = 0.0

    def overdrawn(self, free: float, used: int) -> bool:
        free = min(free, self.reserve)
        free_before, used_before = self._last or (free, used)
        self._last = free, used
        fall = free_before - free
        self._taken = max(0, self._taken + min(fall, max(0, used - used_before)))
        return self._taken > max(free / 4, self.allowance)


def bytes_written() -> int:
    """Returns the bytes written by our PID namespace's processes, and by children they reaped."""
    total = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/io", "rb", buffering=0) as file:
            total += int(file.read().partition(b"\nwrite_bytes:")[2].split()[0])
    return total


class _DuMeter:
    """Measures the home with `du` in a child process, whenever more of the reserve is used."""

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
        if free >= self._account.reserve:  # Writes made outside the reserve are never charged.
            self._account = Account(self._account.reserve)
        self._free = max(self._free, free)
        fall = min(self._free, self._account.reserve) - free
        resting = time.monotonic() < self._rest_until and free > self._rest_above
        if fall > self._account.allowance and not resting:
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
        # On a disk that is barely larger than the reserve, all work would otherwise count against
        # it.
        self._reserve = min(reserve_bytes, disk.f_blocks * disk.f_frsize / 2)
        self._inode_reserve = disk.f_files * _INODE_RESERVE if reserve_bytes else 0
        self._free, inodes = self.free()
        self._writes = Account(self._reserve)
        self._sizes = _DuMeter(home, "--block-size=1", self._reserve, self._free)
        self._inodes = _DuMeter(home, "--inodes", self._inode_reserve, inodes)
        self._due = self._counted = 0.0
        self.tripped = False

    def free(self) -> tuple[int, int]:
        """Returns the free bytes and the free inodes."""
        disk = os.statvfs(self._home)
        return disk.f_bavail * disk.f_frsize, disk.f_favail

    def check_if_due(self) -> float:
        """Checks the disk if a check is due. Returns the seconds until the next one."""
        now = time.monotonic()
        if now >= self._due:
            self._due = now + _SOONEST_SECONDS
            # We may be out of processes or memory, perhaps only briefly.
            with contextlib.suppress(OSError):
                self._due = now + min(max(self._look(now), _SOONEST_SECONDS), _LATEST_SECONDS)
        return self._due - now

    def _look(self, now: float) -> float:
        """Checks the disk. Returns the seconds in which the fastest writer could hit a reserve."""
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
