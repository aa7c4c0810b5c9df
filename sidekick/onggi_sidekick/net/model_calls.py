"""Tracks which calls to a model are open, because an open call keeps a workspace awake.

For an intercepted connection, the broker tells us when each request ends. For any other we know
only which side sent last. The kernel tracks that in TCP_INFO, so relaying costs nothing extra.

A host is "known" if it is a model host or has a secret, and all traffic to it counts. Any other
host may serve a model too, but there only a slow call counts, so that polls, update checks and
heartbeats do not keep the workspace awake.
"""

import contextlib
import math
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.rules import Policy

# The client's last bytes may be only an acknowledgement that gets no reply, so we stop waiting.
_LONGEST_SILENCE_SECONDS = 900
_SLOW_SECONDS = 1.0
_SMALLEST_REQUEST_BYTES = 200  # Heartbeats send less than this between two checks.
# From struct tcp_info: the milliseconds since the last send and receive, then the bytes of each.
_TCP_INFO = struct.Struct("=44xI4xI64xQQ")


@dataclass(eq=False)
class _Connection:
    host: str
    client: socket.socket
    known: bool
    in_request: Callable[[], bool | None] = lambda: None
    own_idle_seconds: Callable[[], float | None] | None = None
    _bytes_seen: int = 0
    _was_request: bool = False

    def idle_seconds(self) -> float | None:
        """Returns how long the connection has been idle, or None while a call is open."""
        if self.known and self.own_idle_seconds:
            return self.own_idle_seconds()
        try:
            info = self.client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        except OSError:  # The socket is being closed.
            return 0 if self.known else math.inf
        sent_ms, received_ms, sent_bytes, received_bytes = _TCP_INFO.unpack(info)
        answered, asked = float(sent_ms) / 1000, float(received_ms) / 1000
        if not self.known:
            is_slow = self._in_slow_call(answered, asked, sent_bytes, received_bytes)
            return None if is_slow else math.inf
        if (is_open := self.in_request()) is None:
            is_open = awaits_reply(asked, answered)
        return None if is_open else min(answered, asked)

    def _in_slow_call(self, answered: float, asked: float, sent: int, received: int) -> bool:
        if said := received - self._bytes_seen:
            self._bytes_seen, self._was_request = received, said >= _SMALLEST_REQUEST_BYTES
        # The two times are equal when a nearby host answers within one tick of the kernel's clock.
        waiting = asked < answered or not sent
        streaming = answered < _SLOW_SECONDS <= asked - answered
        return (
            self._was_request
            and _SLOW_SECONDS <= asked <= _LONGEST_SILENCE_SECONDS
            and (waiting or streaming)
        )


_carried: ContextVar[_Connection] = ContextVar("carried")


def follow(in_request: Callable[[], bool | None]) -> None:
    """Registers how to tell whether the current task's connection has a request open.

    `in_request` returns None when it cannot tell.
    """
    if connection := _carried.get(None):
        connection.in_request = in_request


def follow_calls(idle_seconds: Callable[[], float | None]) -> None:
    """Like `follow`, for a protocol whose pings would make the kernel's times look like use."""
    if connection := _carried.get(None):
        connection.own_idle_seconds = idle_seconds


def awaits_reply(asked: float, answered: float) -> bool:
    """Judges a conversation by the seconds since the client and the host last spoke."""
    return asked <= min(answered, _LONGEST_SILENCE_SECONDS)


class ModelCalls:
    def __init__(self) -> None:
        self._connections: set[_Connection] = set()
        self._last_end = time.monotonic()

    @contextlib.contextmanager
    def watching(
        self, policy: Policy | None, route: Route, client: socket.socket
    ) -> Iterator[None]:
        known = route.has_secret() or _is_model_host(policy, route)
        _carried.set(connection := _Connection(str(route.host), client, known))
        self._connections.add(connection)
        try:
            yield
        finally:
            self._connections.remove(connection)
            if known:
                self._last_end = time.monotonic()

    async def activity(self, _arguments: Message, _channel: Channel) -> Message:
        idle, hosts = time.monotonic() - self._last_end, set()
        for connection in self._connections:
            if (seconds := connection.idle_seconds()) is None:
                hosts.add(connection.host)
                self._last_end = time.monotonic()
            idle = min(idle, seconds or 0)
        return {"holds": [f"a call to {host}" for host in sorted(hosts)], "idleSeconds": idle}


def _is_model_host(policy: Policy | None, route: Route) -> bool:
    host = route.host
    return any(
        rule.port == route.port
        and (rule.domain == host if isinstance(host, str) else host in (rule.network or ()))
        for rule in (policy.model_hosts if policy else ())
    )
