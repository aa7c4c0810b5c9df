import asyncio
import contextlib
from unittest.mock import MagicMock, Mock

import pytest

from onggi.terminal import viewer


def test_an_interrupted_overlay_does_not_wait_for_a_task_that_never_ends(monkeypatch):
    async def deaf():
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    async def interrupted():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # as the viewer does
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
