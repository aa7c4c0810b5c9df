"""The bare SSH stream of the private socket keeps the checks and limits of the framed one."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest
from websockets.sync.client import connect

from onggi_common.channel.socket_paths import short_address
from onggi_common.home.paths import CONTROLLER_SOCKET
from onggi_controller.web.auth.socket_limit import MAX_OF_A_KIND
from onggi_controller.web.gateway.raw_stream import SUBPROTOCOL
from tests.support.api import bearer
from tests.support.controllers import controller_record
from tests.support.waiting import eventually


@contextlib.contextmanager
def bare(laptop, workspace, token):
    """Gives the answer's status, and the stream behind its head."""
    with socket.socket(socket.AF_UNIX) as connection:
        with short_address(laptop.state / CONTROLLER_SOCKET) as address:
            connection.connect(address)
        connection.sendall(
            f"GET /w/{workspace}/ssh HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: {SUBPROTOCOL}\r\n"
            f"Authorization: Bearer {token}\r\n\r\n".encode()
        )
        connection.settimeout(60)
        with connection.makefile("rb") as stream:
            status = int(stream.readline().split()[1])
            while stream.readline().strip():
                pass
            yield status, stream


@pytest.mark.parametrize("loss", ["share", "key"])
def test_a_revocation_ends_a_bare_stream(laptop, client_for, owner, workspace, loss):
    mate, share = client_for("mate"), f"/v1/workspaces/{workspace}/shares/mate"
    owner.http.put(share, json={"readOnly": False}).raise_for_status()
    token = mate.token(workspace)
    with bare(laptop, workspace, token) as (_, stream):
        assert stream.readline().startswith(b"SSH-2.0-")
        if loss == "share":
            owner.http.delete(share).raise_for_status()
        else:
            laptop.run("admin", "key", "revoke", mate.key.split("_")[1])
        stream.read()
    with bare(laptop, workspace, token) as (status, _):
        assert status == {"share": 404, "key": 401}[loss]


def test_the_port_keeps_its_frames(owner, workspace):
    url = f"{owner.url.replace('http', 'ws', 1)}/w/{workspace}/ssh"
    options = {"additional_headers": bearer(owner.token(workspace)), "proxy": None}
    with connect(url, subprotocols=[SUBPROTOCOL], **options) as framed:
        assert framed.subprotocol is None
        assert framed.recv(60).startswith(b"SSH-2.0-")


def test_bare_streams_are_capped_and_leave_nothing_open(laptop, owner, workspace):
    token, descriptors = (
        owner.token(workspace),
        Path(f"/proc/{controller_record(laptop)['pid']}/fd"),
    )

    def status(stack):
        return stack.enter_context(bare(laptop, workspace, token))[0]

    before = len(os.listdir(descriptors))
    with contextlib.ExitStack() as stack:
        statuses = [status(stack) for _ in range(MAX_OF_A_KIND + 1)]
        assert set(statuses) == {101, 429}
    # The store's connections come and go, but a leak would be of one or more for each stream.
    eventually(lambda: len(os.listdir(descriptors)) < before + MAX_OF_A_KIND / 2)
    with contextlib.ExitStack() as stack:
        assert status(stack) == 101


def test_a_command_ends_when_the_controller_stops(new_laptop):
    laptop = new_laptop()
    (project := laptop.home / "project").mkdir()
    workspace = laptop.teleport(project)["workspace"]
    with laptop.start("exec", workspace, "--", "sh", "-c", "echo in; sleep 600") as running:
        assert running.stdout.readline() == "in\n"
        os.kill(controller_record(laptop)["pid"], signal.SIGTERM)
        assert running.wait() == 255
        assert "connection" in running.stderr.read().lower()
