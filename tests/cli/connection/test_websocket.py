"""Where the tunnel and the viewer's socket go, and how the tunnel starts."""

import asyncio
import contextlib
import os
import site
import socket
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from websockets.sync.server import serve

from onggi.connection.access import Access
from onggi.connection.reconnect import connected
from onggi.connection.ssh import Ssh


@pytest.fixture
def gateway():
    """Refuses every handshake, and notes its path."""
    paths = []

    def refuse(connection, request):
        paths.append(request.path)
        return connection.respond(401, "")

    with serve(None, "127.0.0.1", 0, process_request=refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Access("id", f"http://127.0.0.1:{server.socket.getsockname()[1]}/w/id", "t"), paths


def run_true(ssh):
    return subprocess.run(ssh.command(["true"]), env=ssh.env, capture_output=True, text=True)


def test_a_token_in_plain_text_goes_through_no_proxy(gateway, monkeypatch):
    async def view():
        with contextlib.suppress(Exception):
            async with connected(access, "/terminal"):
                pass

    access, paths = gateway
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        run_true(Ssh(access))
        asyncio.run(view())
    assert paths == ["/w/id/ssh", "/w/id/terminal"]


def test_the_tunnel_starts_after_pip_install_user(gateway, tmp_path):
    access, paths = gateway
    scheme = sysconfig.get_preferred_scheme("user")
    packages = Path(sysconfig.get_path("purelib", scheme, {"userbase": str(tmp_path)}))
    packages.mkdir(parents=True)
    (packages / "ours.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    ssh = Ssh(access)
    ssh.env |= {"ONGGI_PYTHON": sys._base_executable, "PYTHONUSERBASE": str(tmp_path)}
    assert "401" in run_true(ssh).stderr
    assert paths == ["/w/id/ssh"]
