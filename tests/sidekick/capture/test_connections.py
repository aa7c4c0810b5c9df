import asyncio
import contextlib
import os
import random
import resource
import socket
import ssl
import subprocess
import threading
from ipaddress import ip_address
from pathlib import Path
from unittest.mock import Mock

import pytest
import uvloop

from onggi_common.channel.calls import CallError
from onggi_schema.egress_rules import parse_rule
from onggi_sidekick.capture.server import MAX_CONNECTIONS
from onggi_sidekick.net import dialer
from onggi_sidekick.net.explanations import reply_to
from onggi_sidekick.net.relay import relay, reset_on_close
from onggi_sidekick.policy.decision import Reason
from tests.sidekick.rig import read_all
from tests.support.mocks import HttpMock, ResolverMock, TcpMock
from tests.support.waiting import eventually


def descriptors(rig):
    return len(os.listdir(f"/proc/{rig.process.pid}/fd"))


def test_a_server_that_speaks_first_is_heard_and_half_close_loses_nothing(rig, mock):
    echo = mock(TcpMock, greeting=b"220 ready\n")
    rig.configure(echo.name)
    sock = rig.connect(echo.name, echo.port)
    assert sock.recv(99) == b"220 ready\n"
    payload = random.Random(1).randbytes(20 * 2**20)

    def send():
        sock.sendall(payload)
        sock.shutdown(socket.SHUT_WR)

    threading.Thread(target=send).start()
    assert read_all(sock) == payload
    assert rig.log() == [(echo.name, echo.port, "listed")]


def test_a_client_can_go_on_sending_after_the_server_has_finished(rig, mock):
    heard = []

    def script(connection):
        connection.shutdown(socket.SHUT_WR)
        heard.append(read_all(connection))

    server = mock(TcpMock, script=script)
    rig.configure(server.name)
    with rig.connect(server.name, server.port) as sock:
        assert read_all(sock) == b""
        sock.sendall(b"late")
    assert eventually(lambda: heard) == [b"late"]


def test_keep_alives_come_before_the_kernel_forgets_a_half_closed_connection(network):
    async def relay_to_the_end(client, server):
        await relay(client.dup(), server.dup())

    with network.entered(), socket.create_server((network.next_address(), 0)) as listener:
        ends = [socket.create_connection(listener.getsockname()) for _ in range(2)]
        for _ in ends:
            listener.accept()[0].close()
    with ends[0] as client, ends[1] as server:
        uvloop.run(relay_to_the_end(client, server))
        assert client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
            # nf_conntrack_tcp_timeout_close_wait
            assert client.getsockopt(socket.IPPROTO_TCP, option) < 60


def test_short_connections_leave_nothing_open(rig, mock):
    echo = mock(TcpMock, greeting=b"hi ")
    rig.configure(echo.name)
    idle = descriptors(rig)
    for number in range(200):
        with rig.connect(echo.name, echo.port) as sock:
            sock.sendall(b"there")
            if number % 2:
                reset_on_close(sock)
            else:
                sock.shutdown(socket.SHUT_WR)
                assert read_all(sock) == b"hi there"
    eventually(lambda: descriptors(rig) <= idle)


def test_a_reset_upstream_is_not_passed_on_as_a_clean_end(rig, mock):
    def script(connection):
        connection.recv(1)
        reset_on_close(connection)
        connection.close()

    server = mock(TcpMock, script=script)
    rig.configure(server.name)
    sock = rig.connect(server.name, server.port)
    sock.sendall(b"x")
    with pytest.raises(ConnectionResetError):
        read_all(sock)


def test_a_reset_behind_unread_data_still_ends_the_relay(network):
    with network.entered(), socket.create_server((network.next_address(), 0)) as listener:
        program, server = (socket.create_connection(listener.getsockname()) for _ in range(2))
        client, upstream = (listener.accept()[0] for _ in range(2))
    with program:
        with server:
            server.sendall(b"cut off")
            reset_on_close(server)
        uvloop.run(relay(client, upstream))
        with pytest.raises(ConnectionResetError):
            read_all(program)


def test_an_answer_is_kept_for_a_moment_and_a_failure_not_at_all(monkeypatch):
    first, second = [ip_address("192.0.2.1")], [ip_address("192.0.2.2")]
    monkeypatch.setattr(dialer, "resolve", Mock(side_effect=[OSError, first, second]))
    monkeypatch.setattr(dialer, "ANSWER_SECONDS", 0.05)

    async def look():
        assert [await dialer.look_up("kept.test") for _ in range(3)] == [[], first, first]
        await asyncio.sleep(0.1)  # timers of one loop fire in order
        return await dialer.look_up("kept.test")

    assert uvloop.run(look()) == second


def test_a_peer_that_does_not_read_holds_back_the_sender(rig, mock):
    done = threading.Event()
    server = mock(TcpMock, script=lambda _: done.wait())
    rig.configure(server.name)
    sock = rig.connect(server.name, server.port)
    sock.settimeout(1)
    with pytest.raises(TimeoutError):
        sock.sendall(bytes(200 * 2**20))
    status = Path(f"/proc/{rig.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 60_000
    done.set()


def test_connections_past_the_cap_are_refused_until_some_close(rig, mock):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    echo, site = mock(TcpMock, greeting=b"!"), mock(HttpMock)
    rig.configure(echo.name, site.name)
    address = rig.look_up(echo.name)
    held = [rig.connect(address, echo.port) for _ in range(MAX_CONNECTIONS)]
    assert all(sock.recv(1) == b"!" for sock in held)
    assert "(too-many-connections)" in rig.get(site.name)
    held.pop().close()
    eventually(lambda: "200 OK" in rig.get(site.name))


def test_nothing_passes_before_the_first_policy_and_a_bad_one_changes_nothing(rig, mock):
    site = mock(HttpMock)
    assert "(not-configured)" in rig.get(site.name)
    rig.configure(site.name)
    with pytest.raises(CallError, match="ONGGI_EGRESS_INTERNAL"):
        rig.configure(internal=["not a host"])
    assert "200 OK" in rig.get(site.name)
    rig.configure()
    assert "(not-listed)" in rig.get(site.name)
    assert site.connections == 1


def test_each_protocol_is_refused_in_its_own_words(rig):
    rig.configure()
    upload = rig.connect("no.test", 8080)
    for part in (b"PO", b"ST /x HTT", b"P/1.1\r\n\r\n", bytes(8 * 2**20)):
        upload.sendall(part)
    reply = read_all(upload).decode()
    assert reply.startswith("HTTP/1.1 403 ")
    assert 'refused no.test:8080 (not-listed).\nAdd "no.test:8080" to egressPolicy.allowed' in reply
    with pytest.raises(ssl.SSLError, match="ALERT_ACCESS_DENIED"):
        ssl.create_default_context().wrap_socket(rig.connect("no.test", 443), server_hostname="x")
    for opening in (b"SSH-2.0-test\r\n", b""):
        sock = rig.connect("no.test", 22)
        sock.sendall(opening)
        with pytest.raises(ConnectionResetError):
            sock.recv(1)


@pytest.mark.parametrize("host", ["a.test", ip_address("192.0.2.1"), ip_address("2001:db8::1")])
def test_every_refusal_has_advice_and_the_suggested_entry_is_valid(host):
    for reason in [Reason.UNRESOLVED, Reason.UNREACHABLE, *(r for r in Reason if not r.allowed)]:
        assert f"({reason}).\n" in reply_to(b"GET / HTTP/1.1", host, 80, reason).decode()
    entry = reply_to(b"GET / HTTP/1.1", host, 80, Reason.NOT_LISTED).decode().split('"')[1]
    assert parse_rule(entry).port == 80


def test_only_an_allowed_name_is_resolved_and_failures_have_their_own_reasons(rig, mock, network):
    site = mock(HttpMock)
    rig.configure("*.sidekick.test", denied=["secret.sidekick.test"])
    with ResolverMock(network) as resolver:
        assert "403 Forbidden" in rig.get("secret.sidekick.test")
        assert "403 Forbidden" in rig.get("unlisted.test")
        rig.look_up("unused.sidekick.test")
        assert resolver.datagrams == []
        assert "502 Bad Gateway" in rig.get("missing.sidekick.test")
        assert resolver.was_asked("missing")
    assert "502 Bad Gateway" in rig.get(site.name, 81)
    assert [reason for *_, reason in rig.log()] == [
        "denied",
        "not-listed",
        "unresolved",
        "unreachable",
    ]


def test_only_checked_addresses_are_dialled_and_the_next_is_tried(rig, mock, network):
    denied, good = mock(HttpMock), mock(HttpMock)
    for address in (denied.address, network.next_address(), good.address):
        network.add_host("several.sidekick.test", address)
    rig.configure("*.sidekick.test", denied=[f"{denied.address}/32"])
    assert f"hello from {good.name}" in rig.get("several.sidekick.test")
    assert "(denied-address)" in rig.get(denied.name)
    assert denied.connections == 0


def test_a_silent_address_is_overtaken_or_times_out(network, mock, monkeypatch):
    good, silent = mock(TcpMock), network.next_address()

    async def peer(*addresses):
        if sock := await dialer.dial([*map(ip_address, addresses)], good.port):
            with sock:
                return sock.getpeername()[0]
        return None

    # A listener whose queue is full drops what else arrives.
    with (
        network.entered(),
        socket.create_server((silent, good.port), backlog=0),
        socket.create_connection((silent, good.port)),
    ):
        assert uvloop.run(peer(silent, good.address)) == good.address
        monkeypatch.setattr(dialer, "CONNECT_SECONDS", 0.1)
        assert uvloop.run(peer(silent)) is None


def test_an_unknown_synthetic_address_is_refused_even_when_all_is_open(rig):
    rig.configure(default=False, internal=["0.0.0.0/0"])
    for address in ("198.19.3.3", "::ffff:198.19.3.3", "198.18.0.1"):
        assert "(unknown-address)" in rig.get(address)


def test_a_killed_sidekick_comes_back_with_its_policy_names_and_log(rig, mock):
    site = mock(HttpMock)
    rig.configure(site.name)
    address = rig.look_up(site.name)
    rig.get("no.test")
    rig.kill()
    rig.start()
    assert "200 OK" in rig.get(address)
    assert rig.log() == [("no.test", 80, "not-listed"), (site.name, 80, "listed")]


@contextlib.contextmanager
def small_disk(network, rig):
    """Restarts the sidekick on a disk of 3 MB, and gives the path of a file that can fill it."""
    rig.kill()
    subprocess.run(network.command(["mount", "-ttmpfs", "-osize=3m", "x", rig.state]), check=True)
    rig.start()
    try:
        yield rig.state / "filler"
    finally:
        subprocess.run(network.command(["umount", "--lazy", rig.state]), check=True)


def test_a_full_disk_stops_no_traffic_and_loses_no_names(rig, mock, network):
    site = mock(HttpMock)
    with small_disk(network, rig) as filler:
        rig.configure(site.name)
        assert subprocess.run(network.command(["cp", "/dev/zero", filler])).returncode
        address = rig.look_up(site.name)
        rig.kill()
        rig.start()
        assert "200 OK" in rig.get(address)
        assert rig.log() == [(site.name, 80, "listed")]

        rig.configure("other.test")
        rig.kill()
        rig.start()
        assert "(not-listed)" in rig.get(address)


def test_a_policy_that_cannot_be_saved_holds_and_a_restart_revives_no_older_one(rig, mock):
    site = mock(HttpMock)
    rig.configure(site.name)
    (rig.memory / "policy.v1.draft").mkdir()
    rig.configure("other.test")
    assert "the policy is not saved" in rig.take_errors()
    assert "(not-listed)" in rig.get(site.name)
    rig.kill()
    rig.start()
    assert "(not-configured)" in rig.get(site.name)
