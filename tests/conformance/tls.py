"""TLS for the threaded WebSocket client, which would use one OpenSSL state from two threads."""

import asyncio
import contextlib
import socket
import threading


def secured(link, context, host):
    """A plain Unix socket, whose bytes a single thread carries over `link` with TLS."""
    near, far = socket.socketpair()
    threading.Thread(
        target=asyncio.run, args=[_carry(far, link, context, host)], daemon=True
    ).start()
    return near


async def _carry(far, link, context, host):
    with far, link:
        outer = await asyncio.open_connection(sock=link, ssl=context, server_hostname=host)
        inner = await asyncio.open_connection(sock=far)
        await asyncio.gather(_pour(inner[0], outer[1]), _pour(outer[0], inner[1]))


async def _pour(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()
    with contextlib.suppress(OSError):
        await writer.wait_closed()
