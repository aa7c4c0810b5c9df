"""Tells a job, which will continue by itself, from a program that waits for someone.

Nearly every event loop keeps timers for housekeeping, so a timer alone proves nothing. We ask
instead whether the process could be waiting for its input or for a client. If neither, it is a job,
unless the kernel shows that it has no timer and awaits no reply.
"""

import functools
import re
import socket
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from onggi_worker.activity.processes import KEEPER, Process
from onggi_worker.activity.waits import waits_of
from onggi_worker.system import proc

# These listen on a socket, but hide their descriptors even from their own user.
_KEY_AGENTS = ("ssh-agent", "gpg-agent")
# These only wait for the programs that they start, but V8's collector keeps a timer in them.
_LAUNCHERS = frozenset(
    {"npm", "npx", "pnpm", "yarn", "tsx", "next", "nodemon", "concurrently", "cross-env", "turbo"}
)
_EPOLL, _TIMER = "anon_inode:[eventpoll]", "anon_inode:[timerfd]"
_WATCHED = re.compile(rb"^tfd: +(\d+)", re.MULTILINE)
_TCP_ESTABLISHED, _TCP_LISTENING, _UNIX_LISTENING = b"01", b"0A", b"00010000"
# /proc prints addresses in little-endian words.
_LOOPBACK = re.compile(rb"(\w{6}|0{16}FFFF0000\w{6})7F:|0{24}01000000:")


class _Tcp(NamedTuple):
    peer: bytes
    state: bytes

    def is_local_call(self) -> bool:
        return self.state == _TCP_ESTABLISHED and bool(_LOOPBACK.match(self.peer))


class Jobs:
    """Classifies the processes of one listing. It caches what it reads, so it is used once."""

    def __init__(self, link: socket.socket, processes: Mapping[int, Process]) -> None:
        self._processes = processes
        self._waits = functools.cache(functools.partial(waits_of, link))
        self._descriptors = functools.cache(proc.descriptors_of)
        self._parents = {each.parent for each in processes.values()}

    def includes(self, process: Process) -> bool:
        if self.reads_input(process) or self._has_launched(process):
            return False
        if self._serves(process):
            return any(each.kind == "sleep" for each in self._waits(process.pid).values())
        return self._has_timer(process) or self._awaits_answer(process)

    def reads_input(self, process: Process) -> bool:
        """Whether it reads a terminal, or waits on its standard input as an MCP server does."""
        opened = self._descriptors(process.pid)
        source = opened.get(0, "")
        if process.in_foreground and (
            source.startswith("/dev/pts/") or "/dev/tty" in opened.values()
        ):
            return True
        if not source.startswith(("pipe:", "socket:")):
            return False
        awaited = [each.descriptor for each in self._waits(process.pid).values()]
        for about in self._about(process, _EPOLL):
            awaited += map(int, _WATCHED.findall(about))
        return any(each is not None and opened.get(each) == source for each in awaited)

    def _has_launched(self, process: Process) -> bool:
        if process.pid not in self._parents:
            return False
        # We recognise a launcher by its process title, or else by its script's name.
        words = " ".join(proc.strings_of(process.pid, "cmdline")).split()
        name = PurePath(words[1]).stem if process.name == "node" and words[1:] else process.name
        return name.partition(" ")[0] in _LAUNCHERS

    def _serves(self, process: Process) -> bool:
        """Whether it listens, or was forked by a process that does, as PostgreSQL's writers are."""
        opened = self._descriptors(process.pid).values()
        if process.name in _KEY_AGENTS or not self._listening.isdisjoint(opened):
            return True
        parent = self._processes.get(process.parent)
        return bool(
            process.only_forked and parent and parent.pid != KEEPER and self._serves(parent)
        )

    def _has_timer(self, process: Process) -> bool:
        waits = self._waits(process.pid)
        if any(each.kind == "child" for each in waits.values()):
            # This is a launcher such as `go run`. We ignore the timers of its runtime's other
            # threads.
            waits = {
                n: each for n, each in waits.items() if each.kind != "lock" or n == process.pid
            }
        return (
            any(each.timed for each in waits.values())
            or any(b"it_value: (0, 0)" not in about for about in self._about(process, _TIMER))
            or bool(proc.read(process.pid, "timers"))
            # /proc does not show a pending alarm, so we go by whether it catches SIGALRM. A shell
            # catches that too, but has a child to wait for.
            or (process.catches_alarm and process.pid not in self._parents)
        )

    def _awaits_answer(self, process: Process) -> bool:
        """Whether it waits for a local server, as in a slow query. The sidekick sees the rest."""
        if all(
            each.kind not in ("descriptors", "read") for each in self._waits(process.pid).values()
        ):
            return False
        opened = {each for number, each in self._descriptors(process.pid).items() if number > 2}
        if any(self._tcp[each].is_local_call() for each in opened & self._tcp.keys()):
            return True
        # An event loop uses Unix sockets only to wake itself, so those do not count.
        others = opened - self._tcp.keys()
        return _EPOLL not in opened and any(each.startswith("socket:") for each in others)

    def _about(self, process: Process, kind: str) -> Iterator[bytes]:
        for number, each in self._descriptors(process.pid).items():
            if each == kind:
                yield proc.read(process.pid, f"fdinfo/{number}")

    @functools.cached_property
    def _tcp(self) -> dict[str, _Tcp]:
        rows = (*_table("tcp"), *_table("tcp6"))
        return {f"socket:[{row[9].decode()}]": _Tcp(peer=row[2], state=row[3]) for row in rows}

    @functools.cached_property
    def _listening(self) -> set[str]:
        # A socket's path may contain a line break, so a row can have any shape.
        rows = (row for row in _table("unix") if len(row) > 6 and row[3] == _UNIX_LISTENING)
        unix = {f"socket:[{row[6].decode(errors='replace')}]" for row in rows}
        return unix | {name for name, each in self._tcp.items() if each.state == _TCP_LISTENING}


def _table(name: str) -> list[list[bytes]]:
    return [line.split() for line in proc.read(KEEPER, f"net/{name}").splitlines()[1:]]
