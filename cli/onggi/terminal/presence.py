"""Counts the owner as attached from before a session starts, not from when the viewer opens.

Otherwise the first connection of `teleport -- COMMAND` would be refused instead of asked about.
"""

import asyncio
import contextlib
import threading

from onggi.connection.access import Access
from onggi.connection.reconnect import TRANSIENT_FAILURES, connected

_TIMEOUT_SECONDS = 5


def announce(access: Access) -> None:
    """Opens a socket for egress questions, which stays open until this process ends."""
    tried = threading.Event()

    async def listen() -> None:
        try:
            with contextlib.suppress(*TRANSIENT_FAILURES):
                async with connected(access, "/v1/questions") as socket:
                    async for _ in socket:
                        tried.set()
        finally:
            tried.set()

    threading.Thread(target=asyncio.run, args=[listen()], daemon=True).start()
    tried.wait(_TIMEOUT_SECONDS)
