import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from onggi.access import Access
from onggi.terminal import link


def test_a_link_that_is_cancelled_just_as_it_has_closed_stays_cancelled(monkeypatch):
    closing, closed = asyncio.Event(), asyncio.Event()

    async def close():
        closing.set()
        await closed.wait()

    async def use():
        async with link.connected(Access("id", "http://onggi/w/id", "t0ken", None), "/"):
            pass

    async def cancel_it():
        task = asyncio.create_task(use())
        await closing.wait()
        closed.set()
        task.cancel()
        await task

    socket = Mock(close=close)
    monkeypatch.setattr(link, "open_socket", AsyncMock(return_value=socket))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_it())
    socket.transport.abort.assert_called_once()
