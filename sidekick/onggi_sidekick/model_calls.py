"""Which calls to a model's host, or to any secret's host, are open. They keep a workspace awake.

The broker knows where each request ends. Of other connections we know only who spoke last, which
the kernel keeps track of, so that carrying bytes costs nothing more.
"""

import contextlib
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_sidekick.passage import Passage
from onggi_sidekick.policy import Policy

# A client's last word may be a mere acknowledgement, to which no answer ever comes.
_LONGEST_SILENCE_SECONDS = 900
_TCP_INFO = struct.Struct("=44xI4xI")  # milliseconds since data was last sent, and received


@dataclass(eq=False)
class _Connection:
    host: str
    client: socket.socket
    in_request: Callable[[], bool | None] = lambda: None

    def idle_seconds(self) -> float | None:
        """None while a call is open."""
        try:
            info = self.client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        except OSError:  # it is just closing
            return 0
        answered, asked = (float(each) / 1000 for each in _TCP_INFO.unpack(info))
        if (is_open := self.in_request()) is None:
            is_open = asked <= min(answered, _LONGEST_SILENCE_SECONDS)
        return None if is_open else min(answered, asked)


_carried: ContextVar[_Connection] = ContextVar("carried")


def follow(in_request: Callable[[], bool | None]) -> None:
    """Say how to tell whether this task's connection has a request open; None is for unknown."""
    if connection := _carried.get(None):
        connection.in_request = in_request


class ModelCalls:
    def __init__(self) -> None:
        self._connections: set[_Connection] = set()
        self._last_end = time.monotonic()

    @contextlib.contextmanager
    def watching(
        self, policy: Policy | None, passage: Passage, client: socket.socket
    ) -> Iterator[None]:
        if not (passage.has_secret() or _is_model_host(policy, passage)):
            yield
            return
        _carried.set(connection := _Connection(str(passage.host), client))
        self._connections.add(connection)
        try:
            yield
        finally:
            self._connections.remove(connection)
            self._last_end = time.monotonic()

    async def activity(self, _arguments: Message, _channel: Channel) -> Message:
        idle, hosts = time.monotonic() - self._last_end, set()
        for connection in self._connections:
            if (seconds := connection.idle_seconds()) is None:
                hosts.add(connection.host)
            idle = min(idle, seconds or 0)
        return {"holds": [f"a call to {host}" for host in sorted(hosts)], "idleSeconds": idle}


def _is_model_host(policy: Policy | None, passage: Passage) -> bool:
    host = passage.host
    return any(
        rule.port == passage.port
        and (rule.domain == host if isinstance(host, str) else host in (rule.network or ()))
        for rule in (policy.model_hosts if policy else ())
    )
