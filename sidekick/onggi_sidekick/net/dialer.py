"""Resolves a name, and connects to the first address that answers. It applies no policy."""

import asyncio
import errno
import functools
import itertools
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from select import EPOLLOUT

from onggi_sidekick.net.poller import poller_of
from onggi_sidekick.net.resolver import resolve
from onggi_sidekick.policy.hosts import Address

RESOLVE_SECONDS = 15
ANSWER_SECONDS = 0.25
CONNECT_SECONDS = 15
_HEAD_START_SECONDS = 0.25  # RFC 8305
_MAX_ADDRESSES = 8

# The event loop's resolver runs only two look-ups at once, so two slow names would stall the rest.
_resolvers = ThreadPoolExecutor(max_workers=16)
_answers: dict[str, tuple[Address, ...]] = {}


async def look_up(name: str, seconds: float = RESOLVE_SECONDS) -> list[Address]:
    """Returns the name's addresses. We cache them briefly, so a burst of connections asks once."""
    if name in _answers:
        return list(_answers[name])
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(seconds):
            found = await loop.run_in_executor(_resolvers, resolve, name)
    except OSError:
        return []
    _answers[name] = tuple(found)
    loop.call_later(ANSWER_SECONDS, _answers.pop, name, None)
    return found


async def dial(addresses: list[Address], port: int) -> socket.socket | None:
    """Returns the first socket to connect, or None.

    The next address is tried as soon as an attempt fails or has had its head start.
    """
    waiting = _alternate_families(addresses)[:_MAX_ADDRESSES]
    attempts: list[socket.socket] = []
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        while (waiting or attempts) and (left := deadline - time.monotonic()) > 0:
            if waiting:
                if not (attempt := _begin_connecting(waiting.pop(0), port)):
                    continue
                if _is_connected(attempt):
                    return attempt
                attempts.append(attempt)
            patience = min(left, _HEAD_START_SECONDS) if waiting else left
            if ended := await _first_writable(attempts, patience):
                attempts.remove(ended)
                if not ended.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    return ended
                ended.close()
        return None
    finally:
        for attempt in attempts:
            attempt.close()


def _alternate_families(addresses: list[Address]) -> list[Address]:
    preferred = [each for each in addresses if each.version == addresses[0].version]
    others = [each for each in addresses if each.version != addresses[0].version]
    return [each for pair in itertools.zip_longest(preferred, others) for each in pair if each]


def _begin_connecting(address: Address, port: int) -> socket.socket | None:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        attempt = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    except OSError:
        return None
    if attempt.connect_ex((str(address), port)) in (0, errno.EINPROGRESS):
        return attempt
    attempt.close()
    return None


def _is_connected(attempt: socket.socket) -> bool:
    """Whether `connect` has already finished, as it has for a server or proxy on this machine.

    Not waiting for such a socket saves about 8% of the CPU time of a new connection.
    """
    try:
        attempt.getpeername()
    except OSError:
        return False
    return True


async def _first_writable(sockets: list[socket.socket], seconds: float) -> socket.socket | None:
    loop = asyncio.get_running_loop()
    first: asyncio.Future[socket.socket | None] = loop.create_future()
    poller = poller_of(loop)

    def settle(sock: socket.socket | None, _events: int = 0) -> None:
        if not first.done():
            first.set_result(sock)

    timer = loop.call_later(seconds, settle, None)
    try:
        for sock in sockets:
            poller.watch(sock.fileno(), EPOLLOUT, functools.partial(settle, sock))
        return await first
    finally:
        timer.cancel()
        for sock in sockets:
            poller.forget(sock.fileno())
