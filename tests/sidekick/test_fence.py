import contextlib
import errno
import socket
import subprocess
import sys

import dns.message
import dns.query
import pytest

from onggi_sidekick.fence import DNS_CAPTURE_PORT, SIDEKICK_ADDRESS, TCP_CAPTURE_PORT
from tests.sidekick.rig import Rig, read_all
from tests.support.mocks import HttpMock

OUTSIDE = ["203.0.113.9", "2001:db8::9"]


def test_connections_in_both_families_end_at_the_sidekick(rig):
    rig.configure()
    for address in OUTSIDE:
        assert "403 Forbidden" in rig.get(address, 8080)
    assert rig.log() == [(address, 8080, "internal-address") for address in OUTSIDE]


def test_dns_to_any_resolver_is_captured_over_udp_and_tcp(rig):
    expected = rig.look_up("a.test")
    for resolver in [*OUTSIDE, "127.0.0.1", "::1"]:
        assert rig.look_up("a.test", resolver) == expected
        sock = rig.connect(resolver, 53)
        sock.setblocking(False)
        for _ in range(2):
            reply = dns.query.tcp(dns.message.make_query("a.test", "A"), resolver, 60, sock=sock)
            assert reply.answer[0][0].address == expected


def test_udp_and_icmp_are_refused_at_once(rig):
    for address, icmp in zip(OUTSIDE, (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6), strict=True):
        with pytest.raises(PermissionError):
            rig.socket(address, socket.SOCK_DGRAM).sendto(b"x", (address, 443))
        echo = (b"\x80" if ":" in address else b"\x08").ljust(8, b"\0")
        with pytest.raises(PermissionError):
            rig.socket(address, socket.SOCK_RAW, icmp).sendto(echo, (address, 0))


def test_loopback_and_the_sandboxs_address_are_its_own(rig):
    for address in ("127.0.0.1", "127.8.0.1", "::1", "198.18.0.2", "fd6f:6e67:6769::2"):
        server = rig.socket(address)
        server.bind((address, 3000))
        server.listen()
        client = rig.connect(address, 3000)
        with server.accept()[0] as accepted:
            accepted.sendall(b"mine")
        assert read_all(client) == b"mine"
        datagrams = rig.socket(address, socket.SOCK_DGRAM)
        datagrams.bind((address, 3000))
        datagrams.sendto(b"mine", (address, 3000))
        assert datagrams.recv(9) == b"mine"
    assert rig.log() == []


def test_the_capture_ports_cannot_be_taken_shared_or_dialled(rig):
    rig.look_up("a.test")
    for address in ("127.0.0.1", "::1"):
        with pytest.raises(ConnectionRefusedError):
            rig.connect(address, TCP_CAPTURE_PORT)
    rig.kill()
    ports = {socket.SOCK_STREAM: TCP_CAPTURE_PORT, socket.SOCK_DGRAM: DNS_CAPTURE_PORT}
    for address in ("127.0.0.1", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"):
        for kind, port in ports.items():
            sock = rig.socket(address, kind)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            with pytest.raises(OSError, match=str(errno.EADDRINUSE)):
                sock.bind((address, port))


def test_the_probe_is_seen_and_not_logged(rig):
    assert rig.call("proof", nonce="abc") == {"seen": False}
    probe = rig.connect(SIDEKICK_ADDRESS, 1)
    probe.sendall(b"abc\n")
    assert read_all(probe) == b""
    assert rig.call("proof", nonce="abc") == {"seen": True}
    assert rig.call("proof", nonce="ab") == {"seen": False}
    assert rig.log() == []


def test_the_fence_works_without_ipv6(network, mock, tmp_path):
    site = mock(HttpMock)
    with contextlib.closing(Rig(network, tmp_path, ipv6=False)) as rig:
        assert {sock.family for sock in rig.captures} == {socket.AF_INET}
        rig.configure(site.name)
        assert "200 OK" in rig.get(site.name)


@pytest.mark.sandbox
def test_the_hosts_own_addresses_are_found_as_they_come():
    script = """
import ipaddress, subprocess
from onggi_sidekick.net.own_addresses import is_own
asked = "203.0.113.1 203.0.113.2 198.51.100.77 2001:db8::1 203.0.113.3 2001:db8::2".split()
print(*(int(is_own(ipaddress.ip_address(each))) for each in asked))
subprocess.run(["ip", "-batch", "-"], check=True, text=True, input='''link set lo up
link add name test0 up type bridge
address add 203.0.113.1/24 dev test0
address add 203.0.113.2/24 dev test0
route add local 198.51.100.0/24 dev lo
route add local 2001:db8::1/128 dev lo
''')
print(*(int(is_own(ipaddress.ip_address(each))) for each in asked))
"""
    output = subprocess.check_output(["unshare", "--net", sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["0 0 0 0 0 0", "1 1 1 1 0 0"]
