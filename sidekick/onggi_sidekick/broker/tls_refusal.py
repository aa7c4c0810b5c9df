"""Tells a refused TLS client why, in an HTTP response.

This serves users of the stock client, which has no overlay to show refusals in. We complete the
handshake with a certificate from the workspace's own authority, and never contact the host.
"""

import asyncio
import socket

from onggi_sidekick.broker import certificates
from onggi_sidekick.broker.tls import READ_BYTES, TlsStream
from onggi_sidekick.inspect.gate import Gate, RefusedError
from onggi_sidekick.net.explanations import read_opening, reply_to
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address
from onggi_sidekick.policy.rules import Advice

_SECONDS = 10


async def explain(
    client: socket.socket,
    opening: bytes,
    host: str | Address,
    port: int,
    reason: Reason,
    advice: Advice,
) -> bool:
    """Returns False, having sent nothing, if the TLS name is not the host that was dialled."""
    loop, gate = asyncio.get_running_loop(), Gate(host, port)
    async with asyncio.timeout(_SECONDS):
        try:
            hello = gate.admit(opening)
            while not gate.finished:
                if not (data := await loop.sock_recv(client, READ_BYTES)):
                    return False
                hello += gate.admit(data)
        except RefusedError:
            return False
        stream = TlsStream(
            client, certificates.server_context(advice.authority, host), received=hello
        )
        await stream.handshake()
        request = await read_opening(stream.read)
        if request.startswith(b"\x16") or not (
            reply := reply_to(request, host, port, reason, workspace=advice.workspace)
        ):
            raise ConnectionResetError("it does not speak HTTP")
        await stream.write(reply)
        await stream.end()
    return True
