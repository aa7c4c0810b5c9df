"""Forwards an allowed connection. TLS to a secret's host is intercepted; the rest is relayed."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from dataclasses import dataclass

from onggi_sidekick.inspect.gate import Gate, RefusedError
from onggi_sidekick.net.explanations import reply_to
from onggi_sidekick.net.relay import relay
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address
from onggi_sidekick.policy.secrets import Credentials


@dataclass(frozen=True)
class Passage:
    host: str | Address
    port: int
    credentials: Callable[[], Credentials]  # Returns the credentials that are in force now.
    record: Callable[[str, int, Reason], None]

    def has_secret(self) -> bool:
        return bool(self.credentials().secrets_for(self.host, self.port))

    def refuse(self, refusal: RefusedError) -> bytes:
        """Logs the refusal, and returns the reply for the client."""
        self.record(str(self.host), self.port, refusal.reason)
        return reply_to(refusal.opening, self.host, self.port, refusal.reason) or b""


async def carry(passage: Passage, client: socket.socket, upstream: socket.socket) -> None:
    # Check again after the wait, since a new policy may remove the last secret and the authority.
    if passage.has_secret() and await _opens_with_tls(client, upstream) and passage.has_secret():
        # h11 and cryptography take memory, so a workspace with no secret never imports them.
        from onggi_sidekick.broker.interceptor import intercept

        await intercept(passage, client, upstream)
    else:
        await relay(client, upstream, (Gate(passage.host, passage.port), passage.refuse))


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
