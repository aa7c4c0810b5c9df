"""One-time links to the console, and a loopback port for a server that has only SSH."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from onggi.errors import ApiError, OnggiError
from onggi.transport import Transport
from onggi_common.channel.socket_paths import short_address


def new_link(transport: Transport) -> str:
    try:
        url = str(transport.request("POST", "/v1/console-links")["url"])
    except ApiError as error:
        if error.status != 404:
            raise
        raise OnggiError(
            "the server is too old to have a console; upgrade it "
            "(for this machine's own, run `onggi down` and try again)"
        ) from None
    if not url.startswith(("http://", "https://")):
        raise OnggiError("the server's link is not a web address")
    return url


async def relay(transport: Transport, announce: Callable[[str], None]) -> None:
    """Joins a new port to the controller's socket for good, and announces a link to it."""
    link = urlsplit(new_link(transport))

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, OnggiError), contextlib.closing(writer):
            far_reader, far_writer = await _connect(transport)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    server = await asyncio.start_server(join, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    announce(link._replace(scheme="http", netloc=f"127.0.0.1:{port}").geturl())
    await asyncio.Event().wait()


async def _connect(transport: Transport) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    async def dial() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        with short_address(Path(str(transport.unix_socket))) as address:
            return await asyncio.open_unix_connection(address)

    try:
        return await dial()
    except OSError:
        await asyncio.to_thread(transport.request, "GET", "/v1/me")  # which starts SSH again
        return await dial()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
