"""The sandbox's processes, through /proc. Any may go at any moment, and then reads as empty."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def threads_of(pid: int) -> list[int]:
    """/proc lists none of them, but each can be read there as if it were a process."""
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def read(pid: int, part: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{part}").read_bytes()
    except OSError:
        return b""


def stat_of(pid: int) -> tuple[str, list[bytes]]:
    """Its name, which may hold anything, and the fields after that, from its state on."""
    name, _, rest = read(pid, "stat").partition(b"(")[2].rpartition(b")")
    return name.decode(errors="replace"), rest.split()


def strings_of(pid: int, part: str) -> list[str]:
    """Of its `cmdline` or its `environ`."""
    return [os.fsdecode(each) for each in read(pid, part).split(b"\0") if each]


def variables_of(pid: int) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in strings_of(pid, "environ"))


def directory_of(pid: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/cwd").readlink()
    except OSError:
        return None


def descriptors_of(pid: int) -> dict[int, str]:
    """What each of them leads to."""
    found = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def members(leader: int) -> list[int]:
    """Of its session."""
    found = []
    for pid in pids():
        with contextlib.suppress(ProcessLookupError):
            # A leader that was forked a moment ago may not have made its session yet.
            if pid == leader or os.getsid(pid) == leader:
                found.append(pid)
    return found


def having(part: str, *words: str) -> list[int]:
    """The processes with all these words among those strings."""
    return [pid for pid in pids() if set(words).issubset(strings_of(pid, part))]


def send(targets: Iterable[int], *numbers: int) -> None:
    for pid in targets:
        for number in numbers:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
