"""Forwards an SSH channel to a TCP port. We dial from inside, so the egress policy applies.

We copy through buffered streams, because asyncssh's own forwarder drops what a server sends before
the channel is open, such as its greeting.
"""

import asyncio
import contextlib

import asyncssh
from asyncssh.stream import SSHTCPStreamSession

from onggi_worker.activity import marks

_CHUNK_BYTES = 128 << 10

Reader = asyncio.StreamReader | asyncssh.SSHReader[bytes]
Writer = asyncio.StreamWriter | asyncssh.SSHWriter[bytes]


async def forward(host: str, port: int) -> asyncssh.SSHTCPSession[bytes]:
    try:
        from_port, to_port = await _dial(host, port)
    except OSError as error:
        raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, str(error)) from None

    async def relay(reader: asyncssh.SSHReader[bytes], writer: asyncssh.SSHWriter[bytes]) -> None:
        with contextlib.closing(to_port), contextlib.closing(writer):
            outward = asyncio.create_task(_copy(from_port, writer))
            closed = asyncio.create_task(writer.wait_closed())
            await _copy(reader, to_port)
            await asyncio.wait([outward, closed], return_when=asyncio.FIRST_COMPLETED)
            outward.cancel()

    return SSHTCPStreamSession(relay)


async def _dial(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if host == "localhost":
        # glibc returns only one address for localhost, and a dev server may listen on either.
        try:
            return await asyncio.open_connection("127.0.0.1", port)
        except ConnectionRefusedError:
            host = "::1"
    return await asyncio.open_connection(host, port)


async def _copy(source: Reader, sink: Writer) -> None:
    # uvloop raises RuntimeError for a write to a closed socket.
    with contextlib.suppress(OSError, RuntimeError, asyncssh.Error):
        while data := await source.read(_CHUNK_BYTES):
            marks.SSH.note()
            sink.write(data)
            await sink.drain()
        sink.write_eof()
        return
    sink.close()
