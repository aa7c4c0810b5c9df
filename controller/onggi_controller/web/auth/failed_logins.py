"""Counts each address's failed logins, and makes guessing cheap for the server.

Many users may share an address, so a right credential always gets in. Past the limit, a wrong one
gets 429, and the address's lookups run one at a time, which leaves the store's threads free for
everyone else. A credential that worked recently skips that queue.
"""

import asyncio
import contextlib
import hashlib
import ipaddress
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import HTTPConnection

from onggi_controller.errors import TooManyError, UnauthenticatedError

MAX_FAILURES = 60
WINDOW_SECONDS = 60
MOST_KEPT = 10_000

K = TypeVar("K")
T = TypeVar("T")

log = logging.getLogger(__name__)


def source_of(connection: HTTPConnection, behind_proxy: bool) -> str:
    """The address to count against. One IPv6 host has a whole /64."""
    # Only the last entry was written by the proxy. A client can forge the others.
    forwarded = ",".join(connection.headers.getlist("x-forwarded-for")).rpartition(",")[2]
    peer = connection.client.host if connection.client else ""
    for text in (forwarded.strip(), peer) if behind_proxy else (peer,):
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(text)
            if isinstance(address, ipaddress.IPv4Address):
                return str(address)
            return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), False))
    return "the private socket"


class FailedLogins:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures = OrderedDict[str, tuple[float, int]]()  # since when, and how many
        self._proven = OrderedDict[bytes, None]()
        self._lane = asyncio.Lock()

    async def attempt(
        self, source: str, credential: str, look_up: Callable[[], Awaitable[T | None]], wrong: str
    ) -> T:
        """Returns what `look_up` finds for the credential, or refuses with the message `wrong`."""
        digest = hashlib.sha256(credential.encode(errors="replace")).digest()
        suspect = self._recent(source)[1] >= MAX_FAILURES and digest not in self._proven
        if credential:
            async with self._lane if suspect else contextlib.nullcontext():
                found = await look_up()
            if found is not None:
                _keep(self._proven, digest, None)
                return found
        self._proven.pop(digest, None)
        since, count = self._recent(source)
        _keep(self._failures, source, (since, count + 1))
        if count < MAX_FAILURES:
            raise UnauthenticatedError(wrong)
        if count == MAX_FAILURES:
            log.warning("over %d failed logins in a minute from %s", MAX_FAILURES, source)
        raise TooManyError(f"too many failed logins from your address: {wrong}", WINDOW_SECONDS)

    def _recent(self, source: str) -> tuple[float, int]:
        now = self._clock()
        since, count = self._failures.get(source, (now, 0))
        return (since, count) if now - since < WINDOW_SECONDS else (now, 0)


def _keep(newest: OrderedDict[K, T], key: K, value: T) -> None:
    newest[key] = value
    newest.move_to_end(key)
    if len(newest) > MOST_KEPT:
        newest.popitem(last=False)
