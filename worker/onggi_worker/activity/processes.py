"""The sandbox's processes, as /proc shows them. Any of them may go at any moment."""

import os
import signal
from dataclasses import dataclass

from onggi_worker.system import proc

KEEPER = 1
SHELLS = frozenset({"sh", "ash", "bash", "dash", "fish", "ksh", "nu", "tcsh", "zsh"})
_FORKED_WITHOUT_EXEC = 0x40
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Process:
    pid: int
    started: int  # with the pid, this names it for good
    name: str
    state: str
    parent: int
    group: int
    session: int
    terminal: int  # a device number, or 0
    foreground_group: int
    cpu_seconds: float  # with those of the children that it has collected
    only_forked: bool  # so it still runs its parent's program
    catches_alarm: bool

    @property
    def in_foreground(self) -> bool:
        return bool(self.terminal) and self.group == self.foreground_group

    def module(self) -> str:
        """Its name if it is one of our own programs."""
        match proc.strings_of(self.pid, "cmdline"):
            case [_, "-I", "-m", module, *_] if module.startswith("onggi_worker"):
                return module
        return ""

    def bytes_moved_and_stored(self) -> tuple[int, int]:
        """The first are written anywhere or read from a disk, and the second written to one.

        Monitors read /proc all day, which is no work.
        """
        counts = dict(line.split(": ") for line in self._read("io").splitlines())
        moved = int(counts.get("wchar", 0)) + int(counts.get("read_bytes", 0))
        return moved, int(counts.get("write_bytes", 0))

    def sleeps(self) -> bool:
        """Waits for a time to pass, and so has something left to do. A server waits for clients."""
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
