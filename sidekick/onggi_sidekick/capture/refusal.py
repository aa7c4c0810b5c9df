"""Refuses a connection, and tells the client why if its protocol has a way to say so."""

import asyncio
import contextlib
import socket

from onggi_sidekick.net.explanations import (
    GRANTABLE,
    MAX_OPENING_BYTES,
    PATIENCE_SECONDS,
    TLS_HANDSHAKE,
    read_opening,
    reply_to,
)
from onggi_sidekick.net.relay import reset_on_close
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address
from onggi_sidekick.policy.rules import Advice


async def refuse(
    client: socket.socket,
    host: str | Address,
    port: int,
    reason: Reason,
    advice: Advice | None = None,
) -> None:
    loop = asyncio.get_running_loop()
    told = False
    with contextlib.suppress(OSError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            opening = await read_opening(lambda: loop.sock_recv(client, MAX_OPENING_BYTES))
        if advice and reason in GRANTABLE and opening.startswith(TLS_HANDSHAKE):
            # The broker takes memory, so it is imported only when it is needed.
            from onggi_sidekick.broker.tls_refusal import explain

            told = await explain(client, opening, host, port, reason, advice)
        workspace = advice.workspace if advice else ""
        async with asyncio.timeout(PATIENCE_SECONDS):
            if not told and (reply := reply_to(opening, host, port, reason, workspace=workspace)):
                told = True
                await loop.sock_sendall(client, reply)
            if told:
                client.shutdown(socket.SHUT_WR)
                # Closing with an upload unread would reset the client before it sees the reply.
                while await loop.sock_recv(client, 65536):
                    pass
    if not told:
        reset_on_close(client)
