"""Lists the sandbox's processes from /proc. Any of them may exit at any moment."""

import os
import signal
from collections import defaultdict
from dataclasses import dataclass

from onggi_worker.startup import MODULE
from onggi_worker.system import proc

KEEPER = 1
SHELLS = frozenset({"sh", "ash", "bash", "dash", "fish", "ksh", "nu", "tcsh", "zsh"})
_FORKED_WITHOUT_EXEC = 0x40
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Process:
    pid: int
    started: int  # With the pid, the start time identifies a process uniquely.
    name: str
    state: str
    parent: int
    group: int
    session: int
    terminal: int  # a device number, or 0
    foreground_group: int
    cpu_seconds: float  # This includes the children that it has reaped.
    only_forked: bool  # It has not called exec, so it runs its parent's program.
    catches_alarm: bool

    @property
    def in_foreground(self) -> bool:
        return bool(self.terminal) and self.group == self.foreground_group

    def module(self) -> str:
        """Returns the name of its module if it is one of our own programs, and otherwise ""."""
        match proc.strings_of(self.pid, "cmdline"):
            case [_, "-I", "-m", module, *_] if module.startswith("onggi_worker"):
                return module
        # `sudo` leaves fakeroot's daemon running for a server that it has started.
        return "fakeroot" if self.name == "faked-sysv" else ""

    def bytes_moved_and_stored(self) -> tuple[int, int]:
        """Returns the bytes written anywhere or read from disk, and the bytes written to disk.

        Other reads do not count, because monitors read /proc all the time.
        """
        counts = dict(line.split(": ") for line in self._read("io").splitlines())
        moved = int(counts.get("wchar", 0)) + int(counts.get("read_bytes", 0))
        return moved, int(counts.get("write_bytes", 0))

    def sleeps(self) -> bool:
        """Whether it is in a timed sleep, and so has work left, unlike an idle server."""
        return self.name == "sleep" or "nanosleep" in self._read("wchan")

    def descriptor(self, number: int) -> str:
        try:
            return os.readlink(f"/proc/{self.pid}/fd/{number}")
        except OSError:
            return ""

    def _read(self, part: str) -> str:
        return proc.read(self.pid, part).decode(errors="replace")


def every_process() -> dict[int, Process]:
    found = {}
    for pid in proc.pids():
        name, fields = proc.stat_of(pid)
        if name == "MainThread":  # Node 24 gives its process the name of its first thread.
            name = os.path.basename([*proc.strings_of(pid, "cmdline"), name][0]).partition(" ")[0]
        if fields:
            parent, group, session, terminal, foreground, flags, *_ = numbers = list(
                map(int, fields[1:])
            )
            found[pid] = Process(
                *(pid, numbers[18], name, fields[0].decode()),
                *(parent, group, session, terminal, foreground),
                cpu_seconds=sum(numbers[10:14]) / _TICKS_A_SECOND,
                only_forked=bool(flags & _FORKED_WITHOUT_EXEC),
                catches_alarm=bool(numbers[30] >> (signal.SIGALRM - 1) & 1),
            )
    return found


def without_services(processes: dict[int, Process]) -> dict[int, Process]:
    """Leaves out the template's services and all that they started, since a wake restarts them."""
    theirs = [
        pid
        for pid, each in processes.items()
        if each.parent == KEEPER and proc.strings_of(pid, "cmdline")[-3:-1] == [MODULE, "service"]
    ]
    children = defaultdict(list)
    for each in processes.values():
        children[each.parent].append(each.pid)
    for pid in theirs:
        theirs.extend(children.pop(pid, ()))
    left_out = set(theirs)
    return {pid: each for pid, each in processes.items() if pid not in left_out}
