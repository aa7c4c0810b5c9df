"""The pod's fence and front, on real rules and a real sidekick."""

import contextlib
import errno
import itertools
import json
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dns.message
import pytest

from onggi_common.channel.calls import VERSION
from onggi_common.channel.framing import encode
from onggi_sidekick.fence import DNS_CAPTURE_PORT, SIDEKICK_ADDRESS, TCP_CAPTURE_PORT
from onggi_sidekick.pod import CHANNEL_PORT, SIDEKICK_UID
from onggi_sidekick.pod.tls_listener import MAX_HANDSHAKES
from tests.sidekick.pod_rig import OTHER_PEER, PEER, POD, Pod, issue, run_in
from tests.sidekick.rig import read_all, settings
from tests.support.mocks import HttpMock, TcpMock, UdpMock
from tests.support.waiting import eventually
from tests.worker.keeper_harness import children

pytestmark = pytest.mark.sandbox

OPENED = settings(default=False, internal=["10.9.0.0/24", "fd09::/64"])
CONTENT = random.Random(0).randbytes(2**24)
_IP_FREEBIND = 15
_serials = itertools.count()


@pytest.fixture(scope="module")
def shared_pod(tmp_path_factory):
    with contextlib.closing(Pod(tmp_path_factory.mktemp("pod"), versions=(4, 6))) as pod:
        yield pod


@pytest.fixture
def pod(shared_pod):
    shared_pod.call("configure", **OPENED)
    yield shared_pod
    shared_pod.close_sockets()


def get(pod, address, port=80, **options):
    with pod.connect(address, port, **options) as sock:
        sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return read_all(sock).decode()


def look_up(pod, name, resolver=PEER[4]):
    sock = pod.connect(resolver, 53, kind=socket.SOCK_DGRAM)
    sock.send(dns.message.make_query(name, "A").to_wire())
    return dns.message.from_wire(sock.recv(512)).answer[0][0].address


def count(network, match):
    """Gives a function that says how many such packets have arrived in `network` since."""
    table = f"inet count{next(_serials)}"
    chain = f"chain c {{ type filter hook prerouting priority -300; {match} counter; }}"
    run_in(network, "nft", "--file", "-", script=f"table {table} {{\n{chain}\n}}\n")

    def arrived():
        listing = json.loads(run_in(network, "nft", "--json", f"list table {table}"))
        return listing["nftables"][-1]["rule"]["expr"][-1]["counter"]["packets"]

    return arrived


@pytest.mark.parametrize("version", [4, 6])
def test_every_uid_but_the_sidekicks_is_captured(pod, version):
    peer = PEER[version]
    pod.fence()  # a second time
    with HttpMock(pod.outside, address=peer) as site, UdpMock(pod.outside, None, 53, peer) as names:
        pod.call("configure", **settings(default=False))
        for uid in (0, 1000, 2000):
            assert "403 Forbidden" in get(pod, peer, uid=uid)
            with pytest.raises(PermissionError):
                pod.socket(peer, socket.SOCK_DGRAM, uid).sendto(b"x", (peer, 443))
        assert look_up(pod, "a.test", peer).startswith("198.18.")
        assert (site.connections, names.datagrams) == (0, [])
        assert "200 OK" in get(pod, peer, uid=SIDEKICK_UID)
        pod.call("configure", POD[version], **OPENED)
        assert "200 OK" in get(pod, peer)


@pytest.mark.parametrize("version", [4, 6])
def test_a_pod_with_one_family_captures_both(tmp_path, version):
    with contextlib.closing(Pod(tmp_path, [version])) as pod:
        pod.call("configure", POD[version], **OPENED)
        for address in ("203.0.113.9", "2001:db8::9"):
            assert "403 Forbidden" in get(pod, address)
        with HttpMock(pod.outside, address=PEER[version]):
            pod.inside.add_host("site.test", PEER[version])
            assert "200 OK" in get(pod, look_up(pod, "site.test", PEER[version]))
        probe = pod.connect(SIDEKICK_ADDRESS, 1)
        probe.sendall(b"abc\n")
        assert read_all(probe) == b""
        assert pod.call("proof", POD[version], nonce="abc") == {"seen": True}


@pytest.mark.parametrize(("version", "anywhere"), [(4, "0.0.0.0"), (6, "::")])
def test_a_dev_server_is_the_workloads_alone(pod, version, anywhere):
    own, server = POD[version], pod.listen(anywhere, 3000)
    datagrams = pod.socket(own, socket.SOCK_DGRAM)
    datagrams.bind((anywhere, 3000))
    with pytest.raises(ConnectionRefusedError):
        pod.connect(own, 3000, network=pod.outside)
    pod.connect(own, 3000, kind=socket.SOCK_DGRAM, network=pod.outside).send(b"theirs")

    pod.connect(own, 3000).sendall(b"mine")
    assert pod.accept(server).recv(9) == b"mine"
    pod.connect(own, 3000, kind=socket.SOCK_DGRAM).send(b"mine")
    assert datagrams.recv(9) == b"mine"
    for address in (own, "127.0.0.1", "::1"):
        for port in (CHANNEL_PORT, TCP_CAPTURE_PORT):
            with pytest.raises(ConnectionRefusedError):
                pod.connect(address, port)


def test_no_answer_goes_to_a_forged_source(pod):
    arrived = count(pod.outside, "meta l4proto udp")
    sock = pod.socket(PEER[6], socket.SOCK_DGRAM)
    sock.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
    sock.bind((PEER[6], 4000))
    for port in (53, 9):
        with pytest.raises(PermissionError):
            sock.sendto(dns.message.make_query("secret.test", "A").to_wire(), ("::1", port))
    assert arrived() == 0


def test_what_the_sidekick_has_sent_arrives_after_it_closes_the_socket(pod):
    server = pod.listen(PEER[4], 4000, network=pod.outside)
    sent = 0
    with pod.connect(PEER[4], 4000, uid=SIDEKICK_UID) as sock, contextlib.suppress(BlockingIOError):
        sock.setblocking(False)
        while True:
            sent += sock.send(bytes(2**16))
    assert len(read_all(pod.accept(server))) == sent


def test_closed_ports_and_the_node_stay_closed_on_an_opened_network(pod):
    closed = {"localPorts": [81], "internalPorts": [82], "networks": []}
    pod.call("configure", **OPENED | {"closed": closed})
    for address, port in ((OTHER_PEER, 81), (PEER[4], 82), (PEER[6], 82), (PEER[4], 81)):
        get(pod, address, port)
    reasons = [entry["reason"] for entry in pod.call("log", limit=4)["entries"]]
    assert reasons == ["closed", "closed", "closed", "unreachable"]


def test_the_search_list_never_changes_a_name(pod):
    def no_such_name(query):
        return query[:2] + b"\x81\x83" + query[4:]

    resolver = pod.directory / "inside" / "resolv.conf"
    resolver.write_text(f"nameserver {PEER[4]}\nsearch svc.cluster.test\noptions ndots:5\n")
    with UdpMock(pod.outside, None, 53, PEER[4], no_such_name) as names:
        get(pod, look_up(pod, "service.namespace"))
    asked = {str(dns.message.from_wire(each).question[0].name) for each in names.datagrams}
    assert asked == {"service.namespace."}


def test_a_killed_sidekick_keeps_its_ports_and_comes_back_with_its_policy(pod):
    sidekick = pod.sidekick()
    os.kill(pod.supervisor.pid, signal.SIGSTOP)
    os.kill(sidekick, signal.SIGKILL)
    try:
        for port in (TCP_CAPTURE_PORT, CHANNEL_PORT):
            with pytest.raises(OSError, match=str(errno.EADDRINUSE)):
                pod.listen("127.0.0.1", port)
    finally:
        os.kill(pod.supervisor.pid, signal.SIGCONT)
    eventually(lambda: pod.sidekick() != sidekick)
    with HttpMock(pod.outside, address=PEER[4]):
        assert "200 OK" in get(pod, PEER[4])


def test_with_the_container_gone_its_ports_are_useless(pod):
    with TcpMock(pod.outside, address=PEER[4]) as site:
        pod.stop()
        try:
            with pytest.raises(ConnectionRefusedError):
                pod.connect(PEER[4], site.port)
            knocks = count(pod.inside, "tcp flags == syn")
            answers = [count(each, "tcp flags == syn|ack") for each in (pod.inside, pod.outside)]
            for port in (TCP_CAPTURE_PORT, CHANNEL_PORT):
                pod.listen("0.0.0.0", port)
            for sock, address in (
                (pod.socket(PEER[4]), (PEER[4], site.port)),
                (pod.socket(POD[4], network=pod.outside), (POD[4], CHANNEL_PORT)),
            ):
                sock.setblocking(False)
                sock.connect_ex(address)
            eventually(lambda: knocks() >= 2)
            assert [each() for each in answers] == [0, 0]
            names = pod.socket("127.0.0.1", socket.SOCK_DGRAM)
            names.bind(("127.0.0.1", DNS_CAPTURE_PORT))
            with pytest.raises(PermissionError):
                names.sendto(b"x", ("127.0.0.1", 9))
            assert site.connections == 0
        finally:
            pod.close_sockets()
            pod.start()
        pod.connect(PEER[4], site.port).sendall(b"back")
        eventually(lambda: site.received == b"back")


def test_only_the_controllers_certificate_opens_the_front(pod):
    issue(pod.directory, "another-ca")
    issue(pod.directory, "stranger", "clientAuth", "another-ca")
    worker = pod.listen("\0onggi-worker")
    for identity in (None, "tls", "stranger"):
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            assert pod.dial("worker", identity).recv(1) == b""
    with pytest.raises((ssl.SSLError, ConnectionError)):
        pod.dial("worker", newest=ssl.TLSVersion.TLSv1_2)
    for service in ("unknown", "ssh"):
        assert read_all(pod.dial(service)) == b""
    pod.dial("worker").sendall(b"first")
    assert pod.accept(worker).recv(9) == b"first"


def test_unfinished_handshakes_make_way_for_the_controller(pod):
    patient = pod.connect(POD[6], CHANNEL_PORT, network=pod.outside)
    silent = [
        pod.connect(POD[4], CHANNEL_PORT, network=pod.outside) for _ in range(MAX_HANDSHAKES + 1)
    ]
    assert read_all(silent[0]) == b""
    assert pod.call("proof", nonce="none") == {"seen": False}
    patient.setblocking(False)
    with pytest.raises(BlockingIOError):
        patient.recv(1)


@pytest.mark.parametrize("inward", [True, False])
def test_a_stalled_transfer_holds_back_its_sender_alone_and_arrives_whole(pod, inward):
    ssh, worker = pod.listen("\0onggi-ssh"), pod.listen("\0onggi-worker")
    ends = pod.dial("ssh"), pod.accept(ssh)
    sender, receiver = ends if inward else reversed(ends)

    def send():
        with sender:
            sender.sendall(CONTENT)
            if inward:
                sender.unwrap()

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        keyboard, terminal = pod.dial("worker"), pod.accept(worker)
        for _ in range(1000):  # Each gives the transfer a turn.
            keyboard.sendall(b"k")
            terminal.sendall(terminal.recv(1))
            assert keyboard.recv(1) == b"k"
        held_back = not sending.done()
        assert read_all(receiver) == CONTENT
    assert held_back
    keyboard.close()
    assert read_all(terminal) == b""


def test_the_workspace_container_answers_through_the_front(pod, tmp_path):
    namespace = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    with subprocess.Popen(
        pod.inside.command([*namespace, sys.executable, "-I", "-m", "onggi_worker.pod"]),
        env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
    ) as container:
        try:
            assert eventually(lambda: pod.dial("ssh").recv(4)) == b"SSH-"
            worker = pod.dial("worker")
            worker.sendall(encode({"version": VERSION, "operation": "sessions", "arguments": {}}))
            assert json.loads(read_all(worker)[5:]) == {"result": {"sessions": []}}
        finally:
            os.kill(children(container.pid)[0], signal.SIGTERM)
    assert container.returncode == 0
