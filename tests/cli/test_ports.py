"""What `onggi forward` takes, and where it listens."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from onggi.editors import ports
from onggi.errors import OnggiError, UsageError


def test_a_port_or_a_pair():
    assert list(map(ports.parse, ["80", "8080:80", "0:80"])) == [(80, 80), (8080, 80), (0, 80)]


@pytest.mark.parametrize("text", ["", "0", "65536", "70000:1", "1:0", "0.0.0.0:80:80", "²", ":80"])
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="LOCAL:REMOTE"):
        ports.parse(text)


def test_only_loopback_is_listened_on_and_a_port_taken_on_either_address_is_refused():
    forward = ports.listen(0, 80)
    assert {each.getsockname()[0] for each in forward.listeners} <= {"127.0.0.1", "::1"}
    *others, kept = forward.listeners
    for each in others:
        each.close()
    with kept, pytest.raises(OnggiError, match=r"already in use.*0:80"):
        ports.listen(forward.local, 80)
    socket.create_server(("127.0.0.1", forward.local)).close()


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
        link = SimpleNamespace(open=lambda _: asyncio.open_unix_connection(sock=far))
        await ports._relay(link, 3000, reader, writer)
        writer.close()

    with caller, ssh:
        asyncio.run(relay())
    assert ("Nothing answered on port 3000" in capsys.readouterr().err) != caller_leaves
