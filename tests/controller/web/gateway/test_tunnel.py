"""SSH streams on the private socket end with a revocation, are capped, and leak nothing."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import unix_connect

from onggi_common.channel.socket_paths import short_address
from onggi_common.home.paths import CONTROLLER_SOCKET
from onggi_controller.web.auth.socket_limit import MAX_OF_A_KIND
from tests.support.api import bearer
from tests.support.controllers import controller_record
from tests.support.waiting import eventually


@contextlib.contextmanager
def ssh_stream(laptop, workspace, token):
    """Gives the handshake's status, and the socket if the server accepted it."""
    url = f"ws://localhost/w/{workspace}/ssh"
    try:
        with short_address(laptop.state / CONTROLLER_SOCKET) as address:
            stream = unix_connect(address, url, additional_headers=bearer(token), open_timeout=60)
    except InvalidStatus as refusal:
        yield refusal.response.status_code, None
    else:
        with stream:
            yield 101, stream


@pytest.mark.parametrize("loss", ["share", "key"])
def test_a_revocation_ends_an_ssh_stream(laptop, client_for, owner, workspace, loss):
    mate, share = client_for("mate"), f"/v1/workspaces/{workspace}/shares/mate"
    owner.http.put(share, json={"readOnly": False}).raise_for_status()
    token = mate.token(workspace)
    with ssh_stream(laptop, workspace, token) as (_, stream):
        assert stream.recv(60).startswith(b"SSH-2.0-")
        if loss == "share":
            owner.http.delete(share).raise_for_status()
        else:
            laptop.run("admin", "key", "revoke", mate.key.split("_")[1])
        with contextlib.suppress(ConnectionClosed):
            while True:
                stream.recv(60)
    with ssh_stream(laptop, workspace, token) as (status, _):
        assert status == {"share": 404, "key": 401}[loss]


def test_ssh_streams_are_capped_and_leave_nothing_open(laptop, owner, workspace):
    token, descriptors = (
        owner.token(workspace),
        Path(f"/proc/{controller_record(laptop)['pid']}/fd"),
    )

    def status(stack):
        return stack.enter_context(ssh_stream(laptop, workspace, token))[0]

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
