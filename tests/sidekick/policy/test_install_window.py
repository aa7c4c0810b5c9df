import time

import pytest

from onggi_sidekick.policy.rules import parse_policy
from tests.sidekick.rig import settings
from tests.support.mocks import HttpMock, TcpMock


def configure(rig, until, *allowed, internal=("127.8.0.0/16",), **rules):
    rig.call("configure", **settings(allowed, internal=internal, **rules), installUntil=until)


def connected(rig, server):
    sock = rig.connect(server.name, server.port)
    assert sock.recv(9) == b"hello"
    return sock


def test_closing_ends_what_it_admitted_and_nothing_else(rig, mock):
    listed, other = mock(TcpMock, greeting=b"hello"), mock(TcpMock, greeting=b"hello")
    configure(rig, time.time() + 600, listed.name)
    stays, goes = connected(rig, listed), connected(rig, other)
    configure(rig, time.time() + 600, listed.name)
    goes.sendall(b"still")
    assert goes.recv(9) == b"still"

    configure(rig, None, listed.name)
    with pytest.raises(ConnectionResetError):
        goes.recv(9)
    stays.sendall(b"still")
    assert stays.recv(9) == b"still"
    rig.kill()
    rig.start()
    assert " 403 " in rig.get(other.name, other.port)
    assert [reason for *_, reason in rig.log()] == ["listed", "install-window", "not-listed"]


def test_it_closes_by_itself_at_the_deadline(rig, mock):
    server = mock(TcpMock, greeting=b"hello")
    configure(rig, time.time() + 600)
    sock = connected(rig, server)
    configure(rig, time.time() + 0.3)
    with pytest.raises(ConnectionResetError):
        sock.recv(9)
    rig.kill()
    rig.start()
    assert " 403 " in rig.get(server.name, server.port)
    assert server.connections == 1


def test_it_opens_nothing_that_is_denied_internal_or_closed(rig, mock):
    by_name, by_address, closed, internal = (mock(HttpMock) for _ in range(4))
    opened = [by_name.address, by_address.address, closed.address]
    rules = {"denied": [by_name.name, by_address.address], "networks": [closed.address]}
    configure(rig, time.time() + 600, internal=opened, **rules)
    for site in (by_name, by_address, closed, internal):
        assert " 403 " in rig.get(site.name)
        assert site.connections == 0
    reasons = [reason for *_, reason in rig.log()]
    assert reasons == ["denied", "denied-address", "closed", "internal-address"]


@pytest.mark.parametrize("until", ["soon", float("inf"), float("nan"), -1, []])
def test_a_deadline_must_be_a_time(until):
    with pytest.raises(ValueError, match="installUntil"):
        parse_policy(settings() | {"installUntil": until})
