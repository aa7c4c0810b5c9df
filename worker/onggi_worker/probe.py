"""The worker's half of the fence probe: one connection, which should reach the sidekick."""

import asyncio
import contextlib

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_worker.arguments import integer, text

_LIMIT_SECONDS = 5


async def probe(arguments: Message, _channel: Channel) -> Message:
    address, port = text(arguments, "address"), integer(arguments, "port")
    nonce = text(arguments, "nonce")
    try:
        async with asyncio.timeout(_LIMIT_SECONDS):
            reader, writer = await asyncio.open_connection(address, port)
            with contextlib.closing(writer), contextlib.suppress(ConnectionResetError):
                writer.write(f"{nonce}\n".encode())
                while await reader.read(4096):
                    pass
    except OSError as error:
        reason = error.strerror or f"no answer in {_LIMIT_SECONDS} s"
        raise CallError("failed", f"the probe of {address}:{port} failed: {reason}") from error
    return {}
