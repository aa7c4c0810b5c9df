"""Copies bytes both ways between two sockets, passing on back-pressure, half-close and resets."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from select import EPOLLIN, EPOLLOUT

from onggi_sidekick.inspect.gate import Gate, RefusedError
from onggi_sidekick.net.poller import poller_of

# Keep-alives detect a dead peer. They also preserve the fence's conntrack entry for a half-closed
# connection, which the kernel would drop after a minute of silence.
_KEEPALIVE_SECONDS = 25
_DRAIN_SECONDS = 2
# All connections share this buffer. Bytes that a socket does not accept at once are copied out.
_buffer = memoryview(bytearray(2**18))

# The gate that checks the client's bytes, and the function that makes the reply to a refusal.
Check = tuple[Gate, Callable[[RefusedError], bytes]]


def reset_on_close(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def tune(sock: socket.socket) -> None:
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_SECONDS)


async def receive_exactly(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await asyncio.get_running_loop().sock_recv(sock, size - len(data))):
            raise EOFError
        data += more
    return data


async def relay(client: socket.socket, upstream: socket.socket, check: Check | None = None) -> None:
    """Relays until the connection ends. It owns both sockets, and closes them."""
    with client, upstream:
        try:
            await _copy(client, upstream, check)
        except (OSError, asyncio.CancelledError) as error:
            # A clean close would make a truncated download look complete.
            reset_on_close(client)
            reset_on_close(upstream)
            if not isinstance(error, OSError):
                raise


async def _copy(client: socket.socket, upstream: socket.socket, check: Check | None) -> None:
    outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    near, far = _End(client, outcome, check[0] if check else None), _End(upstream, outcome)
    near.peer, far.peer = far, near
    try:
        try:
            # The client has usually sent its request by now. Forwarding it first lets the host work
            # while we set up the rest.
            near.ready(EPOLLIN)
            near.start()
            far.start()
            await outcome
        finally:
            near.close()
            far.close()
    except RefusedError as refusal:
        assert check
        upstream.close()
        await _send_and_close(client, near.unsent + check[1](refusal))


async def _send_and_close(client: socket.socket, words: bytes) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            await loop.sock_sendall(client, words)
            client.shutdown(socket.SHUT_WR)
            # Drain the upload. Closing with data unread would reset the client before it sees the
            # reply.
            while await loop.sock_recv_into(client, _buffer):
                pass


class _End:
    """One of a relay's two sockets. It is read only once the other has sent all earlier data."""

    peer: "_End"

    def __init__(
        self, sock: socket.socket, outcome: asyncio.Future[None], gate: Gate | None = None
    ) -> None:
        self.unsent = b""
        self._socket, self._outcome, self._gate = sock, outcome, gate
        self._poller = poller_of(outcome.get_loop())
        self._at_eof = False
        self._next_check: asyncio.TimerHandle | None = None
        sock.setblocking(False)

    def start(self) -> None:
        tune(self._socket)
        self.watch()

    def watch(self) -> None:
        events = (EPOLLIN if self._may_read() else 0) | (EPOLLOUT if self.unsent else 0)
        self._poller.watch(self._socket.fileno(), events, self.ready)

    def close(self) -> None:
        self._poller.forget(self._socket.fileno())
        del self.peer  # Break the cycle, so that the pair is freed without the garbage collector.
        if self._next_check:
            self._next_check.cancel()

    def _may_read(self) -> bool:
        return not (self._at_eof or self.peer.unsent)

    def ready(self, events: int) -> None:
        """Handles epoll events. An error or a hang-up leads to both a read and a write."""
        if self._outcome.done():
            return
        try:
            if self._may_read() and events & ~EPOLLOUT:
                self._read()
            if self.unsent and events & ~EPOLLIN:
                self._write(self.unsent)
        except Exception as error:
            self._outcome.set_exception(error)

    def _read(self) -> None:
        try:
            size = self._socket.recv_into(_buffer)
        except BlockingIOError:
            return
        if size:
            data = _buffer[:size]
            self.peer._write(self._gate.admit(bytes(data)) if self._gate else data)
            return
        self._at_eof = True
        if self.peer._at_eof:
            self._outcome.set_result(None)
        else:
            # If the other socket has failed, its next read will report that.
            with contextlib.suppress(OSError):
                self.peer._socket.shutdown(socket.SHUT_WR)
            self.watch()
            self._check_later()

    def _write(self, data: bytes | memoryview) -> None:
        was_behind = bool(self.unsent)
        try:
            sent = self._socket.send(data) if data else 0
        except BlockingIOError:
            sent = 0
        self.unsent = bytes(data[sent:])
        if bool(self.unsent) != was_behind:
            self.watch()
            self.peer.watch()

    def _check_later(self) -> None:
        self._next_check = self._outcome.get_loop().call_later(_KEEPALIVE_SECONDS, self._check)

    def _check(self) -> None:
        """Polls for an error. A socket is not read after EOF, so nothing else would see it fail."""
        if not self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._check_later()
        elif not self._outcome.done():
            # All of its data has arrived, so we close without a reset.
            self._outcome.set_result(None)
