"""Forwards an allowed connection. TLS to a secret's host is intercepted; the rest is relayed."""

import asyncio
import contextlib
import socket

from onggi_sidekick.inspect.gate import Gate
from onggi_sidekick.net.relay import relay
from onggi_sidekick.net.route import Route


async def forward(route: Route, client: socket.socket, upstream: socket.socket) -> None:
    # Check again after the wait, since a new policy may remove the last secret and the authority.
    if route.has_secret() and await _opens_with_tls(client, upstream) and route.has_secret():
        # h11 and cryptography take memory, so a workspace with no secret never imports them.
        from onggi_sidekick.broker.interceptor import intercept

        await intercept(route, client, upstream)
    else:
        await relay(client, upstream, (Gate(route.host, route.port), route.refuse))


async def _opens_with_tls(client: socket.socket, upstream: socket.socket) -> bool:
    """Waits until either end sends something, and peeks at the client's first byte."""
    loop = asyncio.get_running_loop()
    spoken = asyncio.Event()
    try:
        for sock in (client, upstream):
            loop.add_reader(sock, spoken.set)
        await spoken.wait()
    finally:
        for sock in (client, upstream):
            loop.remove_reader(sock)
    with contextlib.suppress(BlockingIOError):
        return client.recv(1, socket.MSG_PEEK) == b"\x16"
    return False
