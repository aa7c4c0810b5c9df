"""What `onggi forward` takes, and where it listens."""

import asyncio
import contextlib
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from onggi.editors import ports
from onggi.errors import OnggiError, UsageError

# Greets each caller with its argument. Once a file of that name exists its tunnel is gone, and like
# ssh it still listens, until it has something to send.
SSH = """
import os, socket, sys, threading
name, listener = sys.argv[1], socket.socket(socket.AF_UNIX)
listener.bind("new")
listener.listen()
os.rename("new", "3000")
def greet():
    while (peer := listener.accept()[0]) and not os.path.exists(name):
        peer.sendall(name.encode())
        peer.close()
threading.Thread(target=greet).start()
while (length := sys.stdin.buffer.read(4)) and not os.path.exists(name):
    os.write(1, length + sys.stdin.buffer.read(int.from_bytes(length)))
os._exit(255)
"""


def test_a_port_or_a_pair():
    assert list(map(ports.parse, ["80", "8080:80", "0:80"])) == [(80, 80), (8080, 80), (0, 80)]


@pytest.mark.parametrize("text", ["", "0", "65536", "70000:1", "1:0", "0.0.0.0:80:80", "²", ":80"])
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="LOCAL:REMOTE"):
        ports.parse(text)


def test_only_loopback_is_listened_on_and_a_port_taken_on_either_address_is_refused(network):
    with network.entered():  # where nobody else takes a freed port
        forward = ports.listen(0, 80)
        assert {each.getsockname()[0] for each in forward.listeners} <= {"127.0.0.1", "::1"}
        *others, kept = forward.listeners
        for each in others:
            each.close()
        with kept, pytest.raises(OnggiError, match=r"already in use.*0:80"):
            ports.listen(forward.local, 80)
        socket.create_server(("127.0.0.1", forward.local)).close()


def test_calls_that_land_on_a_dying_ssh_go_through_one_new_one(tmp_path, monkeypatch):
    names, started = iter(["first", "second"]), contextlib.ExitStack()

    def start(_):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        command = [sys.executable, "-c", SSH, next(names)]
        return started.enter_context(subprocess.Popen(command, cwd=tmp_path, **pipes))

    async def call():
        reader, writer = await tunnel.open(3000)
        with contextlib.closing(writer):
            return await reader.read()

    async def calls():
        assert await asyncio.gather(call(), call(), call()) == [b"first"] * 3
        (tmp_path / "first").touch()
        assert await asyncio.gather(call(), call(), call()) == [b"second"] * 3
        (tmp_path / "second").touch()
        assert await tunnel._ssh.open(tmp_path / "3000") is None

    tunnel = ports._PortTunnel(lambda: None, [3000], tmp_path)
    monkeypatch.setattr(tunnel, "_start", start)
    with started, contextlib.closing(tunnel):
        asyncio.run(calls())


@pytest.mark.parametrize("caller_leaves", [False, True])
def test_a_closed_port_is_named_to_a_caller_who_still_waits(capsys, caller_leaves):
    (caller, near), (far, ssh) = socket.socketpair(), socket.socketpair()

    async def relay():
        reader, writer = await asyncio.open_unix_connection(sock=near)
        if caller_leaves:
            reader.feed_eof()
            ssh.shutdown(socket.SHUT_WR)
        else:
            reader.feed_data(b"ping")
            ssh.shutdown(socket.SHUT_RD)  # so the request fails before any end of the reply
        tunnel = SimpleNamespace(open=lambda _: asyncio.open_unix_connection(sock=far))
        await ports._relay(tunnel, 3000, reader, writer)
        writer.close()

    with caller, ssh:
        asyncio.run(relay())
    assert ("Nothing answered on port 3000" in capsys.readouterr().err) != caller_leaves
