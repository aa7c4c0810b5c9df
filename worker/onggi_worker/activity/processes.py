"""The sandbox's processes, as /proc shows them. Any of them may go at any moment."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Process:
    pid: int
    started: int  # with the pid, this names it for good
    name: str
    state: str
    parent: int
    group: int
    terminal: int  # a device number, or 0
    foreground_group: int
    cpu_seconds: float  # with those of the children that it has collected

    @property
    def in_foreground(self) -> bool:
        return bool(self.terminal) and self.group == self.foreground_group

    def module(self) -> str:
        """Its name if it is one of our own programs."""
        match self._read("cmdline").split("\0"):
            case [_, "-I", "-m", module, *_] if module.startswith("onggi_worker"):
                return module
        return ""

    def bytes_moved(self) -> int:
        """Written anywhere, or read from a disk. Monitors read /proc all day, which is no work."""
        counts = dict(line.split(": ") for line in self._read("io").splitlines())
        return int(counts.get("wchar", 0)) + int(counts.get("read_bytes", 0))

    def sleeps(self) -> bool:
        """Waits for a time to pass, and so has something left to do. A server waits for clients."""
        return self.name == "sleep" or "nanosleep" in self._read("wchan")

    def descriptor(self, number: int) -> str:
        try:
            return os.readlink(f"/proc/{self.pid}/fd/{number}")
        except OSError:
            return ""

    def _read(self, name: str) -> str:
        try:
            return Path(f"/proc/{self.pid}/{name}").read_text(errors="replace")
        except OSError:
            return ""


def every_process() -> dict[int, Process]:
    found = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            stat = Path(f"/proc/{pid}/stat").read_bytes().decode(errors="replace")
            name, _, rest = stat.partition("(")[2].rpartition(") ")
            state, *fields = rest.split()
            parent, group, _, terminal, foreground, *_ = numbers = list(map(int, fields))
            cpu = sum(numbers[10:14]) / _TICKS_A_SECOND
            found[pid] = Process(
                pid, numbers[18], name, state, parent, group, terminal, foreground, cpu
            )
    return found
