"""Copies bytes both ways between two sockets, passing on back-pressure, half-close and resets."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from typing import cast

from onggi_sidekick.gate import Gate, RefusedError

# Keep-alives find a dead peer. They also hold the fence's record of a half-closed connection, which
# the kernel would drop after a minute of silence.
_KEEPALIVE_SECONDS = 25
_LINGER_SECONDS = 2

# What checks the client's bytes, and what gives the last words to one that it refuses.
Check = tuple[Gate, Callable[[RefusedError], bytes]]


def reset_on_close(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def keep_alive(sock: socket.socket) -> None:
    if sock.family != socket.AF_UNIX:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_SECONDS)


async def relay(client: socket.socket, upstream: socket.socket, check: Check | None = None) -> None:
    """Takes over both sockets, and returns once both are closed."""
    loop = asyncio.get_running_loop()
    near, far = _End(client, check), _End(upstream)
    keep_alive(client)
    keep_alive(upstream)
    try:
        await loop.connect_accepted_socket(lambda: near, client)
        await loop.create_connection(lambda: far, sock=upstream)
        near.peer, far.peer = far, near
        near.replay()
        far.replay()
        while not (near.closed.done() and far.closed.done()):
            await asyncio.wait([near.closed, far.closed], timeout=_KEEPALIVE_SECONDS)
            near.check()
            far.check()
    except asyncio.CancelledError:
        reset_on_close(client)  # cut off, which must not look like the end of a download
        raise
    finally:
        near.abort()
        far.abort()


class _End(asyncio.Protocol):
    """One socket. What it hears before the other is ready is held, and then replayed."""

    _transport: asyncio.Transport

    def __init__(self, sock: socket.socket, check: Check | None = None) -> None:
        self.closed = asyncio.get_running_loop().create_future()
        self._socket = sock
        self._check = check
        self.peer: _End | None = None
        self._early = b""
        self._connected = self._at_eof = self._broken = self._refused = False

    def replay(self) -> None:
        if self._early:
            self._transport.resume_reading()
            self.data_received(self._early)
            self._early = b""
        if self.closed.done() and self.peer:
            self.peer._finish(reset=self._broken)
        elif self._at_eof:
            self.eof_received()

    def check(self) -> None:
        """Nothing reads a socket after its end of file, so nothing else would see it die."""
        unread = self._at_eof and not self._transport.is_closing()
        if unread and self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.abort()

    def abort(self) -> None:
        if self._connected:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connected = True

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        if self.peer is None:
            self._early += data
            self._transport.pause_reading()
        elif not self.peer._transport.is_closing():
            if self._check:
                gate, last_words = self._check
                try:
                    data = gate.admit(data)
                except RefusedError as refusal:
                    self._refuse(self.peer, last_words(refusal))
                    return
            self.peer._transport.write(data)

    def _refuse(self, peer: "_End", reply: bytes) -> None:
        self._refused = True
        self.peer = peer.peer = None
        peer.abort()
        if not self._transport.is_closing():
            self._transport.write(reply)
            self._transport.write_eof()
            # Closing on an unread upload would reset it before the client looks for a reply.
            self._transport.resume_reading()
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.abort)

    def eof_received(self) -> bool:
        self._at_eof = True
        if self._refused:
            self._finish()
        elif self.peer and self.peer._at_eof:
            self._finish()
            self.peer._finish()
        elif self.peer and not self.peer._transport.is_closing():
            self.peer._transport.write_eof()
        return True

    def pause_writing(self) -> None:
        if self.peer:
            self.peer._transport.pause_reading()

    def resume_writing(self) -> None:
        if self.peer and not self.peer._at_eof:
            self.peer._transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._connected, self._broken = False, error is not None
        self.closed.set_result(None)
        if self.peer:
            self.peer._finish(reset=self._broken)

    def _finish(self, reset: bool = False) -> None:
        if not self._transport.is_closing():
            if reset:  # A clean close would make a cut-off download look whole.
                reset_on_close(self._socket)
            self._transport.close()
