"""Every HTTP reply names the protocol, whichever layer of the server wrote it."""

import asyncio
from types import SimpleNamespace

import pytest
import uvloop

from onggi_common.protocol import PROTOCOL, PROTOCOL_HEADER
from onggi_controller.crypto.tokens import Signer
from onggi_controller.server.sockets import Listener, bind_path
from onggi_controller.settings import Settings
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller

UPGRADE = (
    "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


def request(route, headers=""):
    return f"{route} HTTP/1.1\r\nHost: a\r\n{headers}\r\n"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        pytest.param(request("GET /openapi.json"), 200, id="success"),
        pytest.param(request("GET /nowhere"), 404, id="no route"),
        pytest.param(request("GET /v1/workspaces"), 401, id="no key"),
        pytest.param(request("GET /w/a/ssh", UPGRADE), 401, id="refused socket"),
        pytest.param(request("GET /v1/workspaces", "X-API-Key: k\r\n"), 500, id="uncaught error"),
        pytest.param(request("GET /", f"Long: {'a' * 2**16}\r\n"), 431, id="long head"),
        pytest.param("not http\r\n\r\n", 400, id="not HTTP"),
    ],
)
def test_every_reply_names_the_protocol(tmp_path, sent, status):
    without_store = SimpleNamespace(settings=Settings(), store=None)
    app = make_app(Controller(without_store, Signer(bytes(32)), None))

    async def ask():
        listener, bound = Listener(app), bind_path(tmp_path / "s")
        bound.listen()
        serving = asyncio.create_task(listener.serve([bound]))
        reader, writer = await asyncio.open_unix_connection(tmp_path / "s")
        try:
            writer.write(sent.encode())
            return await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)
        finally:
            writer.close()
            listener.should_exit = True
            await serving

    first, *headers = uvloop.run(ask()).decode().lower().split("\r\n")
    assert int(first.split()[1]) == status
    assert headers.count(f"{PROTOCOL_HEADER.lower()}: {PROTOCOL}") == 1
