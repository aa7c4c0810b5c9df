import asyncio
import contextlib
from unittest.mock import AsyncMock, MagicMock, Mock

import pytest

from onggi.connection.access import Access
from onggi.terminal import link, viewer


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


def test_an_interrupted_overlay_does_not_wait_for_a_task_that_never_ends(monkeypatch):
    async def deaf():
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    async def interrupted():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # as the overlay does
        tasks.append(asyncio.create_task(deaf()))
        await asyncio.sleep(0)
        raise KeyboardInterrupt

    tasks = []
    monkeypatch.setattr(viewer, "os", Mock())
    monkeypatch.setattr(viewer, "takeover", MagicMock())
    monkeypatch.setattr(viewer, "Painter", Mock())
    monkeypatch.setattr(viewer, "_Viewer", lambda *_: Mock(run=interrupted))
    monkeypatch.setattr(viewer, "_UNWINDING_SECONDS", 0.01)
    with pytest.raises(KeyboardInterrupt):
        viewer.view(Mock(), "main", Mock())
    assert not tasks[0].done()
