"""Intercepts a TLS connection to a host that has a secret.

It checks the name in the ClientHello, completes the client's handshake with a certificate from the
workspace's authority, and verifies the real host's certificate. Only then does it relay HTTP.
"""

import asyncio
import contextlib
import socket
import ssl

import h11

from onggi_sidekick.broker import certificates
from onggi_sidekick.broker.http_exchange import HttpExchange, Peer
from onggi_sidekick.broker.tls import READ_BYTES, TlsStream
from onggi_sidekick.inspect.gate import Gate, RefusedError, http_opening
from onggi_sidekick.net.explanations import PATIENCE_SECONDS, reply_to
from onggi_sidekick.net.relay import reset_on_close, tune
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason

HANDSHAKE_SECONDS = 30
_DRAIN_SECONDS = 30


async def intercept(route: Route, client: socket.socket, upstream: socket.socket) -> None:
    credentials = route.credentials()
    for sock in (client, upstream):
        tune(sock)
    try:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                hello = await _checked_hello(route, client)
                context = certificates.server_context(credentials.authority, route.host)
                near = TlsStream(client, context, received=hello)
                await near.handshake()
        except RefusedError as refusal:
            await asyncio.get_running_loop().sock_sendall(client, route.refuse(refusal))
        else:
            await _relay_http(route, Peer(near, h11.SERVER), upstream, credentials.trusted)
            await near.end()
    except BaseException:
        reset_on_close(client)  # A clean close would make a truncated download look complete.
        raise
    upstream.close()
    await _drain(client)


async def _checked_hello(route: Route, client: socket.socket) -> bytes:
    gate, hello = Gate(route.host, route.port), b""
    while not gate.finished:
        data = await asyncio.get_running_loop().sock_recv(client, READ_BYTES)
        if not data:
            raise EOFError
        hello += gate.admit(data)
    return hello


async def _relay_http(
    route: Route, client: Peer, upstream: socket.socket, trusted: str | None
) -> None:
    try:
        far = TlsStream(upstream, certificates.client_context(trusted), server=str(route.host))
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await far.handshake()
    except ssl.SSLCertVerificationError as error:
        await _explain(route, client, Reason.UPSTREAM_CERTIFICATE, error.verify_message)
    except OSError:
        await _explain(route, client, Reason.UPSTREAM_PROTOCOL, "")
    else:
        try:
            await HttpExchange(route, client, Peer(far, h11.CLIENT)).run()
        except RefusedError as refusal:
            await client.stream.write(route.refuse(refusal))


async def _explain(route: Route, client: Peer, reason: Reason, detail: str) -> None:
    """Reports a failure as the response to the first request, since a TLS alert carries no text."""
    route.record(str(route.host), route.port, reason)
    with contextlib.suppress(h11.ProtocolError):
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            request = await client.receive()
        if isinstance(request, h11.Request):
            opening = http_opening(request.method)
            reply = reply_to(opening, route.host, route.port, reason, detail)
            await client.stream.write(reply or b"")


async def _drain(client: socket.socket) -> None:
    """Drains the upload. Closing with data unread would reset the client before it sees a reply."""
    loop = asyncio.get_running_loop()
    client.shutdown(socket.SHUT_WR)
    async with asyncio.timeout(_DRAIN_SECONDS):
        while await asyncio.wait_for(loop.sock_recv(client, READ_BYTES), PATIENCE_SECONDS):
            pass
