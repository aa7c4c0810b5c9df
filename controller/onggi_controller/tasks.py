"""Helpers that repeat, await and cancel background tasks."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

log = logging.getLogger(__name__)


async def repeat(work: Callable[[], Awaitable[None]], pause_seconds: float, complaint: str) -> None:
    """Calls `work` now and after each pause. A failure is logged, and does not end the loop."""
    while True:
        try:
            await work()
        except Exception:
            log.exception(complaint)
        await asyncio.sleep(pause_seconds)


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancels the tasks and waits for them to end, ignoring their errors."""
    ending = list(tasks)
    for task in ending:
        task.cancel()
    await asyncio.gather(*ending, return_exceptions=True)
