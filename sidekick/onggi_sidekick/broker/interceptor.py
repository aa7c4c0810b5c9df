"""Intercepts a TLS connection to a host that has a secret.

It checks the name in the ClientHello, verifies the real host's certificate, and completes the
client's handshake with a certificate from the workspace's authority. Only then does it relay HTTP.
The host's handshake comes first, so that the client is offered the version that the host chose.
"""

import asyncio
import contextlib
import socket
import ssl

import h11

from onggi_sidekick.broker import certificates
from onggi_sidekick.broker.certificates import HTTP1, HTTP2
from onggi_sidekick.broker.http_exchange import HttpExchange, Peer
from onggi_sidekick.broker.tls import READ_BYTES, TlsStream
from onggi_sidekick.inspect.gate import Gate, RefusedError, http_opening
from onggi_sidekick.net.explanations import PATIENCE_SECONDS, reply_to
from onggi_sidekick.net.relay import reset_on_close, tune
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason

HANDSHAKE_SECONDS = 30
_DRAIN_SECONDS = 30

Failure = tuple[Reason, str]  # Why the host cannot be used, and a detail for the client.


async def intercept(route: Route, client: socket.socket, upstream: socket.socket) -> None:
    credentials = route.credentials()
    for sock in (client, upstream):
        tune(sock)
    try:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                hello, offered = await _checked_hello(route, client)
        except RefusedError as refusal:
            await asyncio.get_running_loop().sock_sendall(client, route.refuse(refusal))
        else:
            far = await _secure(route, upstream, credentials.trusted, offered)
            protocol = _protocol(far, offered)
            context = certificates.server_context(credentials.authority, route.host, protocol)
            near = TlsStream(client, context, received=hello)
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await near.handshake()
            await (_relay_http2 if protocol == HTTP2 else _relay_http1)(route, near, far)
            await near.end()
    except BaseException:
        reset_on_close(client)  # A clean close would make a truncated download look complete.
        raise
    upstream.close()
    await _drain(client)


async def _checked_hello(route: Route, client: socket.socket) -> tuple[bytes, list[str]]:
    """Returns the ClientHello, and the versions of HTTP that the client speaks."""
    gate, hello = Gate(route.host, route.port), b""
    while not gate.finished:
        data = await asyncio.get_running_loop().sock_recv(client, READ_BYTES)
        if not data:
            raise EOFError
        hello += gate.admit(data)
    offered = gate.hello.protocols()
    return hello, [each for each in (HTTP2, HTTP1) if each.encode() in offered] or [HTTP1]


async def _secure(
    route: Route, upstream: socket.socket, trusted: str | None, offered: list[str]
) -> TlsStream | Failure:
    failure = Reason.UPSTREAM_PROTOCOL, ""
    try:
        context = certificates.client_context(trusted, offered)
        far = TlsStream(upstream, context, server=str(route.host))
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await far.handshake()
    except ssl.SSLCertVerificationError as error:
        failure = Reason.UPSTREAM_CERTIFICATE, error.verify_message
    except OSError:
        pass
    else:
        if (far.protocol() or HTTP1) in offered:
            return far
        failure = Reason.UPSTREAM_PROTOCOL, "The program speaks only HTTP/2, and the host does not."
    route.record(str(route.host), route.port, failure[0])
    return failure


def _protocol(far: TlsStream | Failure, offered: list[str]) -> str:
    """A failure is explained in HTTP/1.1 if the client speaks that, which spares loading h2."""
    return (far.protocol() or HTTP1) if isinstance(far, TlsStream) else offered[-1]


async def _relay_http2(route: Route, near: TlsStream, far: TlsStream | Failure) -> None:
    # h2 takes memory, so it is imported only when a connection speaks it.
    from onggi_sidekick.broker.http2.exchange import exchange

    async with asyncio.timeout(None if isinstance(far, TlsStream) else HANDSHAKE_SECONDS):
        await exchange(route, near, far)


async def _relay_http1(route: Route, near: TlsStream, far: TlsStream | Failure) -> None:
    client = Peer(near, h11.SERVER)
    if not isinstance(far, TlsStream):
        await _explain(route, client, *far)
        return
    try:
        await HttpExchange(route, client, Peer(far, h11.CLIENT)).run()
    except RefusedError as refusal:
        await near.write(route.refuse(refusal))


async def _explain(route: Route, client: Peer, reason: Reason, detail: str) -> None:
    """Reports a failure as the response to the first request, since a TLS alert carries no text."""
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
