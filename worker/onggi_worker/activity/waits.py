"""Tells what each thread of a process waits for, from the system call that it is in.

The keeper reads the system calls for us, because Yama, as on Ubuntu, shows them only to a process's
ancestors.
"""

import os
import socket
from dataclasses import dataclass
from typing import Literal, NamedTuple

from onggi_worker import keeper_link
from onggi_worker.system import proc

# `sleep` waits only for time to pass, and `nothing` waits only for a signal.
Kind = Literal["child", "descriptors", "lock", "nothing", "read", "sleep", "unknown"]


class _Call(NamedTuple):
    numbers: tuple[int, int | None]  # on x86_64 and on aarch64
    kind: Kind
    # The positions of the arguments that hold a timeout, as a pointer or in milliseconds, and of
    # the one that counts the watched descriptors.
    pointer: int | None = None
    milliseconds: int | None = None
    watched: int | None = None


_CALLS = {
    "clock_nanosleep": _Call((230, 115), "sleep", pointer=2),
    "epoll_pwait": _Call((281, 22), "descriptors", milliseconds=3),
    "epoll_pwait2": _Call((441, 441), "descriptors", pointer=3),
    "epoll_wait": _Call((232, None), "descriptors", milliseconds=3),
    "futex": _Call((202, 98), "lock", pointer=3),
    "nanosleep": _Call((35, 101), "sleep", pointer=0),
    "pause": _Call((34, None), "nothing"),
    "poll": _Call((7, None), "descriptors", milliseconds=2, watched=1),
    "ppoll": _Call((271, 73), "descriptors", pointer=2, watched=1),
    "pselect6": _Call((270, 72), "descriptors", pointer=4, watched=0),
    "read": _Call((0, 63), "read"),
    "readv": _Call((19, 65), "read"),
    "rt_sigsuspend": _Call((130, 133), "nothing"),
    "rt_sigtimedwait": _Call((128, 137), "nothing", pointer=2),
    "select": _Call((23, None), "descriptors", pointer=4, watched=0),
    "wait4": _Call((61, 260), "child"),
    "waitid": _Call((247, 95), "child"),
}
_MACHINE = int(os.uname().machine == "aarch64")
_BY_NUMBER = {each.numbers[_MACHINE]: each for each in _CALLS.values()}
_RESTART = (219, 128)[_MACHINE]
_SIGN = 2**31  # The sign bit of a timeout in milliseconds. A negative one means no timeout.


@dataclass(frozen=True)
class Wait:
    kind: Kind
    timed: bool = False
    descriptor: int | None = None  # The descriptor that a read waits on.


UNKNOWN = Wait("unknown", timed=True)


def waits_of(link: socket.socket, pid: int) -> dict[int, Wait]:
    """Returns each thread's wait, which is `UNKNOWN` if it runs or the kernel does not say."""
    ours, keepers = os.pipe()
    with open(ours, "rb") as answer:
        try:
            keeper_link.send(link, {"type": "calls", "pid": pid}, [keepers])
        finally:
            os.close(keepers)
        lines = {int(thread): call for thread, *call in map(bytes.split, answer)}
    return {each: _wait(each, lines.get(each, [])) for each in proc.threads_of(pid)}


def _wait(thread: int, words: list[bytes]) -> Wait:
    if len(words) < 7:
        return UNKNOWN
    call, arguments = _BY_NUMBER.get(int(words[0])), [int(each, 16) for each in words[1:7]]
    # After a snapshot's pause the call shows as restart_syscall, so we read `wchan` instead.
    if int(words[0]) == _RESTART:
        if b"nanosleep" in (where := proc.read(thread, "wchan")):
            return Wait("sleep", timed=True)
        call = _CALLS["poll"] if b"poll" in where else None
    if not call:
        return UNKNOWN
    return Wait(
        "nothing" if call.watched is not None and not arguments[call.watched] else call.kind,
        timed=(call.pointer is not None and arguments[call.pointer] != 0)
        or (call.milliseconds is not None and not arguments[call.milliseconds] & _SIGN),
        descriptor=arguments[0] if call.kind == "read" else None,
    )
