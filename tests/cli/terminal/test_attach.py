import asyncio
import contextlib

import pytest

from onggi.api.client import Client
from onggi.commands.attach import show
from onggi.connection import embedded
from onggi.errors import UnreachableError
from onggi.terminal.viewer import Ending


def test_an_open_overlay_does_not_undo_onggi_down(laptop, monkeypatch):
    laptop.inhabit(monkeypatch)

    def view(attachment, session, keys, notice):
        laptop.run("down")
        for call in (attachment.refresh, lambda: attachment.access(renew=True)):
            with pytest.raises(UnreachableError, match="`onggi down` stopped"):
                asyncio.run(call())
        assert embedded.is_down()
        laptop.run("remote-sessions")
        asyncio.run(attachment.refresh())
        return Ending(session, running=False, exit_code=None)

    monkeypatch.setattr("onggi.terminal.viewer.view", view)
    with contextlib.closing(Client()) as client:
        workspace = client.create("watched")
        show(client, workspace.id, workspace.name, "shell", read_only=False)
        client.delete(workspace.id)
