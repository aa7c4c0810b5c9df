"""A download ends with its key: unfinished, and with no exception for the server to log."""

import asyncio
import uuid
from types import SimpleNamespace

from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, snapshots
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller
from tests.controller.scripted import Rig


def test_a_snapshots_download_is_cut_quietly_when_its_key_is_revoked(tmp_path, monkeypatch):
    rig, sent = Rig(tmp_path), []
    key, row = rig.do(accounts.create_key, "mate", "default")
    monkeypatch.setattr(snapshots, "export", lambda *_: SimpleNamespace(key="k", size_bytes=9))

    async def read(_):
        yield b"some"
        rig.do(accounts.revoke_key, row.id)
        await asyncio.Event().wait()

    async def send(message):
        sent.append(message)

    async def download():
        monkeypatch.setattr(Context, "storage", SimpleNamespace(read=read))
        context = Context(rig.store, rig.runtime, None, None, Settings(), None)
        scope = {
            "type": "http",
            "method": "GET",
            "scheme": "http",
            "path": f"/v1/snapshots/{uuid.uuid4()}/content",
            "query_string": b"",
            "headers": [(b"host", b"c"), (b"x-api-key", key.encode())],
            "client": ("127.0.0.1", 1),
        }
        await make_app(Controller(context, None, None))(scope, asyncio.Event().wait, send)

    asyncio.run(asyncio.wait_for(download(), 60))
    rig.store.close()
    assert sent[0]["status"] == 200
    assert [(each["body"], each["more_body"]) for each in sent[1:]] == [(b"some", True)]
