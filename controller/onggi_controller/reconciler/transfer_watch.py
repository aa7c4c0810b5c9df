"""Ends a long transfer as soon as the store says that nobody wants it any more."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from onggi_controller.errors import UnavailableError
from onggi_controller.store.sandboxes import OvertakenError
from onggi_controller.tasks import cancel_all

_CHECK_SECONDS = 0.5
T = TypeVar("T")


async def while_wanted(work: Coroutine[Any, Any, T], wanted: Callable[[], Awaitable[object]]) -> T:
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=_CHECK_SECONDS))[0]:
            # An outage of the store does not cancel the transfer.
            with contextlib.suppress(UnavailableError):
                if not await wanted():
                    raise OvertakenError
        return task.result()
    finally:
        await cancel_all([task])
