"""What `onggi forward` takes, and where it listens."""

import socket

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
