"""Relays a channel's bytes to a socket of the workload's container and back, without parsing them.

Each direction sends one piece and waits until it is accepted. That bounds memory, and lets other
channels run between the pieces of a bulk transfer.
"""

import asyncio
import contextlib
import socket

_PIECE_BYTES = 2**16


async def pass_to(address: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with socket.socket(socket.AF_UNIX) as inner:
        inner.setblocking(False)
        inner.connect(address)  # A Unix socket connects or fails at once.
        outward = asyncio.create_task(_pass_out(inner, writer))
        inward = asyncio.create_task(_pass_in(reader, inner))
        await asyncio.wait([outward, inward], return_when=asyncio.FIRST_COMPLETED)
        outward.cancel()
        inward.cancel()
        await asyncio.wait([outward, inward])


async def _pass_out(inner: socket.socket, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while (piece := await loop.sock_recv(inner, _PIECE_BYTES)) and not writer.is_closing():
            writer.write(piece)
            await writer.drain()


async def _pass_in(reader: asyncio.StreamReader, inner: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        while piece := await reader.read(_PIECE_BYTES):
            # If the service has stopped reading, its remaining output must still be delivered.
            with contextlib.suppress(ConnectionError):
                await loop.sock_sendall(inner, piece)
