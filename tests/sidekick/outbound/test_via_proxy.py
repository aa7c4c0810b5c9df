"""A real sidekick behind a real proxy."""

import contextlib
import random
from urllib.parse import quote

import pytest

from tests.sidekick.rig import read_all, settings
from tests.support.mocks import HttpMock, TcpMock
from tests.support.network import OPEN_LITERAL
from tests.support.tinyproxy import PASSWORD, TOKEN, Tinyproxy


@pytest.fixture
def proxy(network, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Tinyproxy(network, tmp_path, **options))


def configure(rig, url, *allowed, no_proxy="", internal=("127.8.0.0/16",), **rest):
    upstream = {"url": url, "noProxy": no_proxy}
    rig.call("configure", **settings(allowed, internal=internal, **rest), upstream=upstream)


def ask(rig, host, port=80, line="GET /", rest=b"\r\n"):
    with rig.connect(host, port) as sock:
        head = f"{line} HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: close\r\n"
        sock.sendall(head.encode() + rest)
        return read_all(sock).decode("latin-1")


def reason_for(rig, host, port=80):
    assert "Onggi" in ask(rig, host, port)
    return [reason for *target, reason in rig.log() if target == [host, port]][-1]


def test_any_tcp_goes_to_the_checked_address_or_to_a_name_only_the_proxy_knows(
    rig, mock, proxy, network
):
    known = mock(TcpMock, greeting=b"220 ready\n")
    with TcpMock(network, greeting=b"220 hidden\n") as hidden:
        parent = proxy(hosts={"hidden.test": hidden.address})
        configure(rig, parent.url, known.name, "hidden.test")
        sock = rig.connect(known.name, known.port)
        assert sock.recv(99) == b"220 ready\n"
        sock.sendall(b"echo")
        assert sock.recv(99) == b"echo"
        assert rig.connect("hidden.test", hidden.port).recv(99) == b"220 hidden\n"
    targets = [f"{known.address}:{known.port}", f"hidden.test:{hidden.port}"]
    assert parent.requests == [f"CONNECT {target}" for target in targets]


def test_a_proxy_that_lists_names_is_asked_for_the_name(rig, mock, proxy):
    site, other = mock(HttpMock), mock(HttpMock)
    parent = proxy(hosts={site.name: site.address}, only=[site.name])
    configure(rig, parent.url, site.name, other.name)
    assert f"hello from {site.name}" in ask(rig, site.name)
    assert parent.requests == [f"CONNECT {site.address}:80", f"CONNECT {site.name}:80"]
    assert ask(rig, other.name).startswith("HTTP/1.1 403")
    assert (other.name, 80, "proxy-refused") in rig.log()
    assert other.connections == 0


def test_the_policy_judges_before_the_proxy_hears_anything(rig, mock, proxy):
    denied, private, parent = mock(HttpMock), mock(HttpMock), proxy()
    rules = {"denied": ["no.test", f"{denied.address}/32"], "internal": [], "ports": [7420]}
    configure(rig, parent.url, default=False, **rules)
    assert reason_for(rig, "no.test") == "denied"
    assert reason_for(rig, denied.name) == "denied-address"
    assert reason_for(rig, private.name) == "internal-address"
    assert reason_for(rig, OPEN_LITERAL) == "internal-address"
    assert reason_for(rig, "unknown.test", 7420) == "closed"
    with rig.connect(rig.look_up("mock.localdomain"), 80) as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: mock.localdomain\r\n\r\n")
        assert b"internal-address" in read_all(sock)
    configure(rig, parent.url)
    assert reason_for(rig, "unlisted.test") == "not-listed"
    assert parent.requests == []


def test_a_company_proxy_on_loopback_is_exempt_for_the_sidekick_alone(rig, mock, proxy, network):
    site, parent = mock(HttpMock), proxy(address="127.0.0.1")
    network.add_host("parent.test", "127.0.0.1")
    configure(rig, parent.url, default=False)
    assert f"hello from {site.name}" in ask(rig, site.name)
    assert reason_for(rig, "parent.test", 81) == "internal-address"
    configure(rig, parent.url, default=False, internal=["127.0.0.0/8"])
    for name in ("parent.test", site.name, "only-the-proxy-knows.test"):
        assert reason_for(rig, name, parent.port) == "closed"
    assert parent.requests == [f"CONNECT {site.address}:80"]


def test_a_pod_sends_no_password_to_its_own_loopback(rig, mock):
    site, listener = mock(HttpMock), mock(TcpMock)
    pod = settings(["outside.test", site.name])
    pod["closed"]["internalPorts"] = [15443]
    url = f"http://me:{PASSWORD}@{listener.name}:{listener.port}"
    rig.call("configure", **pod, upstream={"url": url, "noProxy": ""})
    assert reason_for(rig, "outside.test") == "proxy-unreachable"
    assert listener.connections == 0


def test_no_proxy_goes_direct_and_allows_nothing(rig, mock, proxy):
    named, numbered, unlisted, parent = mock(HttpMock), mock(HttpMock), mock(HttpMock), proxy()
    no_proxy = f"{named.name}, {numbered.address}/32,{unlisted.name}"
    configure(rig, parent.url, named.name, numbered.name, no_proxy=no_proxy)
    assert "hello" in ask(rig, named.name)
    assert "hello" in ask(rig, numbered.name)
    assert reason_for(rig, unlisted.name) == "not-listed"
    assert parent.requests == []


def test_each_failure_has_its_reason_and_nothing_goes_direct(rig, mock, proxy):
    site, ssh, parent = mock(HttpMock), mock(TcpMock), proxy(only_443=True)
    configure(rig, parent.url, default=False)
    assert reason_for(rig, "nowhere.test", 443) == "unreachable"
    with rig.connect(ssh.name, ssh.port) as sock:
        sock.sendall(b"SSH-2.0-test\r\n")
        with pytest.raises(ConnectionResetError):
            sock.recv(1)
    assert (ssh.name, ssh.port, "proxy-refused") in rig.log()
    for port, url in enumerate([parent.url.replace(PASSWORD, "x"), parent.url.split("@")[1]], 81):
        configure(rig, url if "//" in url else f"http://{url}", default=False)
        assert reason_for(rig, site.name, port) == "proxy-login"
    parent.close()
    assert reason_for(rig, site.name) == "proxy-unreachable"
    assert site.connections == ssh.connections == 0


def test_plain_http_passes_a_proxy_that_tunnels_to_443_only(rig, mock, proxy):
    site = mock(HttpMock, 8080, routes={"/gone": (404, {}, b"no such page")})
    parent = proxy(hosts={site.name: site.address}, only_443=True)
    configure(rig, parent.url, site.name)
    body = random.Random(1).randbytes(3 * 2**20)
    upload = b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    assert f"hello from {site.name}" in ask(rig, site.name, 8080, "PUT /a?b", upload)
    assert parent.requests[-1] == f"PUT http://{site.name}:8080/a?b"
    (request,) = site.requests
    assert (request.body == body, request.headers["Host"]) == (True, f"{site.name}:8080")
    assert TOKEN not in str(request.headers)
    assert ask(rig, site.name, 8080, "GET /gone").endswith("no such page")


def test_plain_http_cannot_name_another_host(rig, mock, proxy):
    site, other = mock(HttpMock), mock(HttpMock)
    parent = proxy(hosts={each.name: each.address for each in (site, other)}, only_443=True)
    configure(rig, parent.url, site.name)
    assert f"hello from {site.name}" in ask(rig, site.name, line="GET /own")
    second = f"\r\nGET {other.url}/ HTTP/1.1\r\nHost: {other.name}\r\n\r\n".encode()
    for line, rest in [("GET /", second), (f"GET {other.url}/", b"\r\n")]:
        with contextlib.suppress(ConnectionResetError):
            ask(rig, site.name, 80, line, rest)
    assert other.connections == 0
    assert {"host-mismatch", "proxy-refused"} <= {reason for *_, reason in rig.log()}
    assert not any(other.name in request for request in parent.requests)


def test_the_proxy_cannot_be_made_to_echo_its_password(rig, mock):
    def quote_the_request(connection):
        request = connection.recv(65536).decode()
        connection.sendall(f"HTTP/1.0 403 No\r\n\r\n<a href='mailto:?{quote(request)}'>".encode())

    site, parent = mock(HttpMock), mock(TcpMock, script=quote_the_request)
    configure(rig, f"http://me:{PASSWORD}@{parent.name}:{parent.port}", site.name)
    page, trace = ask(rig, site.name), ask(rig, site.name, line="TRACE /")
    assert ("withheld" in page, "proxy-refused" in trace) == (True, True)
    assert TOKEN[:12] not in page + trace
