"""Lets a route on the private socket take over its WebSocket's connection, for a bare stream.

Frames are there for proxies and browsers, and none stands on that socket. A client asks to do
without them by offering `SUBPROTOCOL`; the handshake, and so every check, stays the same.
"""

import asyncio
import os
import socket
from collections.abc import Callable
from typing import cast

from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from onggi_common.channel.calls import Channel

SUBPROTOCOL = "onggi.unframed.v1"


class Unframable(WebSocketsSansIOProtocol):
    async def run_asgi(self) -> None:
        connection = self.transport.get_extra_info("socket")
        if connection and connection.family == socket.AF_UNIX:
            self.scope["extensions"][SUBPROTOCOL] = {"take": self._take}
        await super().run_asgi()

    def _take(self) -> socket.socket:
        self.transport.pause_reading()
        self.stop_keepalive()
        self.close_sent = True  # so it writes no frame, even when the server shuts down
        return _duplicate(self.transport)


def can_unframe(websocket: WebSocket, channel: Channel) -> bool:
    """Not to a pod, whose channel has TLS."""
    offered = SUBPROTOCOL in websocket.scope["subprotocols"]
    private = SUBPROTOCOL in websocket.scope.get("extensions", ())
    return offered and private and not channel.writer.get_extra_info("ssl_object")


async def accept_unframed(websocket: WebSocket) -> socket.socket:
    """The caller closes it. `websocket.receive` now returns only at the server's shutdown."""
    take: Callable[[], socket.socket] = websocket.scope["extensions"][SUBPROTOCOL]["take"]
    await websocket.accept(SUBPROTOCOL)  # it does not yield once it has written, so nothing is read
    return take()


async def take_channel(channel: Channel) -> tuple[socket.socket, bytes]:
    """Gives its socket, which the caller closes, and what had been read from it already."""
    channel.reader.feed_eof()
    early = await channel.reader.read()  # at once, after that
    transport = cast(asyncio.Transport, channel.writer.transport)
    transport.pause_reading()
    return _duplicate(transport), early


def _duplicate(transport: asyncio.Transport) -> socket.socket:
    if transport.is_closing():
        raise ConnectionResetError
    duplicate = socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno()))
    duplicate.setblocking(False)
    return duplicate
