"""Notices that the laptop has slept: the wall clock ran on while the monotonic one stood still."""

import asyncio
import time
from collections.abc import Callable

_CHECK_SECONDS, _SLEEP_SECONDS = 1, 3


async def watch_for_sleep(woke: Callable[[], None]) -> None:
    while True:
        before = time.time() - time.monotonic()
        await asyncio.sleep(_CHECK_SECONDS)
        if time.time() - time.monotonic() - before > _SLEEP_SECONDS:
            woke()
