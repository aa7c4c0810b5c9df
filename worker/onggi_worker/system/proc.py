"""Reads the sandbox's processes from /proc. A process that has exited reads as empty."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def threads_of(pid: int) -> list[int]:
    """Returns its thread ids. /proc does not list them, but each can be read there like a pid."""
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
    """Returns the process's name, which may hold any character, and the fields that follow it."""
    name, _, rest = read(pid, "stat").partition(b"(")[2].rpartition(b")")
    return name.decode(errors="replace"), rest.split()


def strings_of(pid: int, part: str) -> list[str]:
    """Returns the strings in a process's `cmdline` or `environ`."""
    strings = [os.fsdecode(each) for each in read(pid, part).split(b"\0") if each]
    # The base system's programs are started through its loader, whose own arguments come first.
    return [strings[5], *strings[7:]] if strings[4:5] == ["--argv0"] and strings[6:] else strings


def variables_of(pid: int) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in strings_of(pid, "environ"))


def directory_of(pid: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/cwd").readlink()
    except OSError:
        return None


def descriptors_of(pid: int) -> dict[int, str]:
    """Maps each of the process's descriptors to its target."""
    found = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def members(leader: int) -> list[int]:
    """Returns the pids in the leader's session."""
    found = []
    for pid in pids():
        with contextlib.suppress(ProcessLookupError):
            # A leader that was just forked may not have called setsid yet.
            if pid == leader or os.getsid(pid) == leader:
                found.append(pid)
    return found


def descendants(ancestors: list[int]) -> list[int]:
    children = defaultdict(list)
    for pid in pids():
        if fields := stat_of(pid)[1]:
            state, parent, *rest = fields
            if state != b"Z" or int(rest[15]) > 1:  # A zombie's other threads may still be running.
                children[int(parent)].append(pid)
    found = list(ancestors)
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found[len(ancestors) :]


def started_at(pid: int) -> int:
    """Returns its start time in ticks, which tells it from a later process with the same pid."""
    fields = stat_of(pid)[1]
    return int(fields[19]) if fields else 0


def having(part: str, *words: str) -> list[int]:
    """Returns the processes whose `cmdline` or `environ` contains all these words."""
    return [pid for pid in pids() if set(words).issubset(strings_of(pid, part))]


def send(targets: Iterable[int], *numbers: int) -> None:
    for pid in targets:
        for number in numbers:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
