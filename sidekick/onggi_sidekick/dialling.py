"""Looks a name up, and connects to the first of some addresses that answers. It judges nothing."""

import asyncio
import contextlib
import itertools
import socket
from concurrent.futures import ThreadPoolExecutor

from onggi_sidekick.hosts import Address
from onggi_sidekick.resolving import resolve

RESOLVE_SECONDS = 15
CONNECT_SECONDS = 15
_HEAD_START_SECONDS = 0.25  # RFC 8305
_MAX_ADDRESSES = 8

# The event loop's own resolver runs two look-ups at once, so two slow names would stall the rest.
_resolvers = ThreadPoolExecutor(max_workers=16)


async def look_up(name: str, seconds: float = RESOLVE_SECONDS) -> list[Address]:
    lookup = asyncio.get_running_loop().run_in_executor(_resolvers, resolve, name)
    try:
        return await asyncio.wait_for(lookup, seconds)
    except OSError:
        return []


async def dial(addresses: list[Address], port: int) -> socket.socket | None:
    """The first to connect. The next is tried when one fails, or has had its head start."""
    waiting = _alternate_families(addresses)[:_MAX_ADDRESSES]
    attempts: set[asyncio.Task[socket.socket | None]] = set()
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            while waiting or attempts:
                if waiting:
                    attempts.add(asyncio.create_task(_connect(waiting.pop(0), port)))
                done, _ = await asyncio.wait(
                    attempts,
                    timeout=_HEAD_START_SECONDS if waiting else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for attempt in done:
                    attempts.remove(attempt)
                    if upstream := attempt.result():
                        return upstream
    except TimeoutError:
        pass
    finally:
        for attempt in attempts:
            if not attempt.cancel() and (spare := attempt.result()):
                spare.close()
    return None


def _alternate_families(addresses: list[Address]) -> list[Address]:
    preferred = [each for each in addresses if each.version == addresses[0].version]
    others = [each for each in addresses if each.version != addresses[0].version]
    return [each for pair in itertools.zip_longest(preferred, others) for each in pair if each]


async def _connect(address: Address, port: int) -> socket.socket | None:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_connected:
        upstream = unless_connected.enter_context(socket.socket(family))
        upstream.setblocking(False)
        await asyncio.get_running_loop().sock_connect(upstream, (str(address), port))
        unless_connected.pop_all()
        return upstream
    return None
