"""Secrets through a real sidekick, to TLS mocks."""

import base64
import contextlib
import gzip
import hashlib
import http.client
import json
import socket
import ssl
import threading
from pathlib import Path

import pytest
import websockets.sync.client
import websockets.sync.server

from onggi_common.channel.calls import CallError
from onggi_controller.crypto.workspace_ca import make_authority
from tests.sidekick.capture.test_connections import descriptors
from tests.sidekick.rig import read_all, settings
from tests.support.mocks import HttpMock, HttpsMock, TcpMock
from tests.support.waiting import eventually

VALUE, OTHER_VALUE = "sk-real-0123456789abcdef", "another-hosts-value"
PLACEHOLDER, OTHER_PLACEHOLDER = (f"onggi_placeholder_{digit * 32}" for digit in "ab")
CERTIFICATE, KEY = make_authority(bytes(range(32)), "test")
BEARER = {"Authorization": f"Bearer {PLACEHOLDER}"}


class ScriptedHost(HttpsMock):
    """Runs `script(socket)` once it has read a request's head."""

    def serve(self, connection, peer):
        with self._tls.wrap_socket(connection, server_side=True) as secured:
            self.head = read_until(secured, b"\r\n\r\n")
            self.script(secured)


def read_until(sock, ending):
    data = b""
    while not data.endswith(ending):
        byte = sock.recv(1)
        assert byte, data
        data += byte
    return data


def configure(rig, host, *others, value=VALUE, trusted=True, **more):
    secrets = [{"placeholder": OTHER_PLACEHOLDER, "value": OTHER_VALUE, "hosts": ["other.test"]}]
    if value:
        hosts = [f"{each.name}:{each.port}" for each in (host, *others)]
        secrets.append({"placeholder": PLACEHOLDER, "value": value, "hosts": hosts})
    rig.call(
        "configure",
        **settings(["*.sidekick.test"], internal=["127.8.0.0/16"]),
        secrets=secrets,
        authority={"certificate": CERTIFICATE, "key": KEY},
        trusted="# Főtanúsítvány\n" + host.certificate.read_text() if trusted else None,
        **more,
    )


def dial(rig, host, name=None, trusting=CERTIFICATE):
    context = ssl.create_default_context(cadata=trusting)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
    sock = rig.connect(host.name, host.port)
    return rig.closing(context.wrap_socket(sock, server_hostname=name or host.name))


def client(rig, host, **options):
    connection = http.client.HTTPConnection(host.name, host.port)
    connection.sock, connection.auto_open = dial(rig, host, **options), False
    return connection


def ask(connection, target="/", headers=BEARER, method="GET", body=None):
    connection.request(method, target, body, headers)
    response = connection.getresponse()
    return response, response.read()


def head(host, *lines, start="GET /"):
    lines = [f"{start} HTTP/1.1", f"Host: {host.name}", f"X-Key: {PLACEHOLDER}", *lines, "", ""]
    return "\r\n".join(lines).encode()


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.fixture
def site(rig, mock, tmp_path):
    configure(rig, site := mock(HttpsMock, tmp_path))
    return site


@pytest.fixture
def scripted(rig, mock, tmp_path):
    configure(rig, host := mock(ScriptedHost, tmp_path))
    return host


def test_only_this_hosts_placeholder_is_swapped_and_only_in_headers(rig, site):
    connection = client(rig, site)
    headers = BEARER | {"X-Other": OTHER_PLACEHOLDER, "Accept-Encoding": "gzip"}
    ask(connection, f"/{PLACEHOLDER}", headers, "POST", PLACEHOLDER)
    ask(connection, headers={"Authorization": basic(f"me:{PLACEHOLDER}")})
    ask(connection, headers={"Authorization": basic("me:own"), "Accept-Encoding": "gzip"})
    first, second, third = site.requests
    assert first.headers["Authorization"] == f"Bearer {VALUE}"
    assert first.headers["X-Other"] == OTHER_PLACEHOLDER
    assert first.headers.get_all("Accept-Encoding") == ["identity"]
    assert (first.path, first.body) == (f"/{PLACEHOLDER}", PLACEHOLDER.encode())
    assert second.headers["Authorization"] == basic(f"me:{VALUE}")
    assert third.headers["Authorization"] == basic("me:own")
    assert third.headers["Accept-Encoding"] == "gzip"
    assert site.connections == 1


def test_plain_http_and_other_hosts_get_no_value_and_are_not_intercepted(rig, mock, site, tmp_path):
    plain, other = mock(HttpMock), mock(HttpsMock, tmp_path)
    mail = mock(TcpMock, greeting=b"220 ready\n")
    configure(rig, site, plain, mail)
    sock = rig.connect(plain.name, plain.port)
    sock.sendall(head(plain, "Connection: close"))
    assert b"200 OK" in read_all(sock)
    assert plain.requests[0].headers["X-Key"] == PLACEHOLDER
    ask(client(rig, other, trusting=other.certificate.read_text()))
    assert other.requests[0].headers["Authorization"] == f"Bearer {PLACEHOLDER}"
    assert rig.connect(mail.name, mail.port).recv(99) == b"220 ready\n"
    assert "cryptography" not in Path(f"/proc/{rig.process.pid}/maps").read_text()


def test_an_unverified_host_gets_nothing_and_the_client_learns_why(rig, site):
    configure(rig, site, trusted=False)
    response, body = ask(client(rig, site), method="POST", body=bytes(8 * 2**20))
    assert response.status == 502
    assert b"(upstream-certificate)" in body
    assert b"self-signed" in body
    assert site.requests == []
    assert rig.log()[-1] == (site.name, 443, "upstream-certificate")


def test_a_trusted_certificate_for_another_name_is_not_enough(rig, site, network):
    network.add_host(name := f"alias.{site.name}", site.address)
    site.name = name
    configure(rig, site)
    assert b"Hostname mismatch" in ask(client(rig, site))[1]
    assert site.requests == []


def test_another_tls_name_is_refused(rig, site):
    with pytest.raises(ssl.SSLError, match="ALERT_ACCESS_DENIED"):
        dial(rig, site, name="other.test")
    assert rig.log()[-1] == (site.name, 443, "tls-name-mismatch")


def test_a_later_request_for_another_host_is_refused(rig, site):
    for target, host in (("/", "other.test"), ("https://other.test/", site.name)):
        connection = client(rig, site)
        assert ask(connection, f"https://{site.name}/")[0].status == 200
        response, body = ask(connection, target, BEARER | {"Host": host})
        assert (response.status, b"(host-mismatch)" in body) == (403, True)
        assert rig.log()[-1] == (site.name, 443, "host-mismatch")
    assert len(site.requests) == 2


def test_a_malformed_request_is_refused(rig, site):
    for lines in (
        ["Host: other.test"],
        ["Content-Length: 4", "Transfer-Encoding: chunked"],
        ["X-Long: " + "x" * 2**18],
    ):
        sock = dial(rig, site)
        sock.sendall(head(site, *lines))
        assert b"(malformed-request)" in read_all(sock)
    assert site.requests == []


def test_rotation_and_deletion_reach_an_open_connection(rig, site):
    connection = client(rig, site)
    site.routes["/"] = (200, {}, VALUE.encode())
    for value in (VALUE, "rotated", None):
        configure(rig, site, value=value)
        assert ask(connection)[1] == PLACEHOLDER.encode()
        assert site.requests[-1].headers["Authorization"] == f"Bearer {value or PLACEHOLDER}"


def test_a_secret_that_goes_before_the_client_speaks_leaves_a_plain_relay(rig, site):
    sock = rig.connect(site.name, site.port)
    eventually(rig.log)
    rig.configure(site.name)
    context = ssl.create_default_context(cafile=site.certificate)
    with context.wrap_socket(sock, server_hostname=site.name) as secured:
        secured.sendall(head(site, "Connection: close"))
        assert b"200 OK" in read_all(secured)
    assert site.requests[0].headers["X-Key"] == PLACEHOLDER


def test_an_echo_is_masked_and_the_framing_holds(rig, site):
    login, packed = basic(f"me:{VALUE}"), gzip.compress(b"hello" * 99)
    site.routes["/"] = (200, {"X-Echo": f"{VALUE} {login}"}, f"{login} {VALUE} sk-".encode())
    site.routes["/packed"] = (200, {"Content-Encoding": "gzip"}, packed)
    connection = client(rig, site)
    response, body = ask(connection, headers={"Authorization": basic(f"me:{PLACEHOLDER}")})
    hidden = basic(f"me:{PLACEHOLDER}")
    assert response.headers["X-Echo"] == f"{PLACEHOLDER} {hidden}"
    assert body.decode() == f"{hidden} {PLACEHOLDER} sk-"
    assert response.headers["Content-Length"] == str(len(body))
    assert ask(connection, "/packed")[1] == packed


def test_an_echoed_login_works_again(rig, site):
    """Gitea's reply to a Git LFS batch tells the client to repeat the header that it came with."""
    action = {"header": {"Authorization": (login := basic(f"me:{VALUE}"))}}
    kind = {"Content-Type": "application/vnd.git-lfs+json"}
    site.routes["/batch"] = (200, kind, json.dumps(action).encode())
    connection = client(rig, site)
    _, body = ask(connection, "/batch", {"Authorization": basic(f"me:{PLACEHOLDER}")}, "POST")
    assert login.encode() not in body
    ask(connection, "/object", json.loads(body)["header"])
    assert site.requests[-1].headers["Authorization"] == login


@pytest.mark.parametrize("value", ["postgres", "42", "development", "12345678"])
def test_a_common_value_leaves_downloads_exact_and_its_echo_is_still_restored(rig, site, value):
    configure(rig, site, value=value)
    connection, content = client(rig, site), f"user: {value}\nsize: {value}0\n".encode()
    for kind in ("text/plain", "application/json", "application/gzip"):
        for size in (1, 20_000):
            site.routes["/file"] = (200, {"Content-Type": kind, "Age": value}, content * size)
            response, body = ask(connection, "/file")
            assert (body, response.headers["Age"]) == (content * size, value)
    echo = '{"Authorization": "Bearer %s", "x-key": "%s"}'
    site.routes["/"] = (200, {"X-Key": value}, (echo % (value, value)).encode())
    response, body = ask(connection, headers=BEARER | {"X-Key": PLACEHOLDER})
    assert body.decode() == echo % (PLACEHOLDER, PLACEHOLDER)
    assert response.headers["X-Key"] == PLACEHOLDER


def test_a_short_secrets_echo_does_not_pass_as_a_download(rig, site):
    """Some servers give every answer a strong ETag, and some print requests on long error pages."""
    configure(rig, site, value=(value := "Tr0ub4dor&3"))
    login, tagged = basic(f"me:{value}"), {"Content-Type": "application/json", "ETag": '"1"'}
    site.routes["/tagged"] = (200, tagged, json.dumps({"Authorization": login}).encode())
    site.routes["/file"] = (200, tagged, value.encode())
    site.routes["/error"] = (500, {}, value.encode() + bytes(2**19))
    sent = {"Authorization": basic(f"me:{PLACEHOLDER}")}
    response, body = ask(client(rig, site), "/tagged", sent)
    assert (response.status, b"(secret-in-download)" in body) == (502, True)
    assert ask(client(rig, site), "/file", sent)[1] == value.encode()
    with pytest.raises((OSError, http.client.IncompleteRead)):
        ask(client(rig, site), "/error", sent)


def test_a_download_that_holds_a_secret_is_neither_altered_nor_passed(rig, site):
    file = {"Content-Type": "text/plain", "Content-Disposition": "attachment"}
    site.routes["/small"] = (200, file, f"KEY={VALUE}".encode())
    site.routes["/large"] = (200, {}, bytes(2**20) + VALUE.encode() + bytes(9))
    response, body = ask(client(rig, site), "/small")
    assert (response.status, b"(secret-in-download)" in body) == (502, True)
    sock, got = dial(rig, site), b""
    sock.sendall(head(site, start="GET /large"))
    with contextlib.suppress(OSError):
        while data := sock.recv(2**16):
            got += data
    content = got.partition(b"\r\n\r\n")[2]
    assert content == bytes(min(len(content), 2**20))
    assert rig.log()[-1] == (site.name, 443, "secret-in-download")


def test_pipelined_requests_and_an_old_client_are_answered(rig, site):
    sock = dial(rig, site)
    sock.sendall(head(site) + head(site, "Upgrade: h2c") + b"GET / HTTP/1.0\r\n\r\n")
    assert read_all(sock).count(b"200 OK") == 3
    assert [each.headers["Upgrade"] for each in site.requests] == [None] * 3


def test_events_stream_at_once_and_an_echo_is_masked_across_chunks(rig, scripted):
    heard = threading.Semaphore(0)

    def script(sock):
        sock.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for part in ("data: one\n\n", f"data: {VALUE[:9]}", f"{VALUE[9:]}\n\n"):
            heard.acquire()
            sock.sendall(f"{len(part):x}\r\n{part}\r\n".encode())
        sock.sendall(f"0\r\nX-Trailer: {VALUE}\r\n\r\n".encode())

    scripted.script = script
    sock = dial(rig, scripted)
    sock.sendall(head(scripted))
    read_until(sock, b"\r\n\r\n")
    for expected in ("data: one\n\n", "data: ", f"{PLACEHOLDER}\n\n"):
        heard.release()
        assert read_until(sock, b"\r\n") == b"%x\r\n" % len(expected)
        assert read_until(sock, b"\r\n") == f"{expected}\r\n".encode()
    assert read_all(sock) == f"0\r\nX-Trailer: {PLACEHOLDER}\r\n\r\n".encode()


def test_large_bodies_pass_both_ways_in_bounded_memory(rig, scripted):
    block, count, digest = bytes(range(256)) * 4096, 100, hashlib.sha256()

    def script(sock):
        sock.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        with sock.makefile("rb") as body:
            while size := int(body.readline(), 16):
                digest.update(body.read(size + 2)[:-2])
            body.readline()
        sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(count):
            sock.sendall(block)

    scripted.script = script
    sock = dial(rig, scripted)
    sock.sendall(
        head(scripted, "Expect: 100-continue", "Transfer-Encoding: chunked", start="PUT /")
    )
    assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
    for _ in range(count):
        sock.sendall(b"%x\r\n%b\r\n" % (len(block), block))
    sock.sendall(b"0\r\n\r\n")
    response = http.client.HTTPResponse(sock)
    response.begin()
    expected = hashlib.sha256(block * count).digest()
    assert hashlib.file_digest(response, "sha256").digest() == digest.digest() == expected
    status = Path(f"/proc/{rig.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 70_000


def test_an_early_response_reaches_a_client_that_is_still_uploading(rig, scripted):
    reply = b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno"

    def answer_early(sock):
        # Held back by Nagle's rule, the reply would be lost in the reset that follows it.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(reply)

    scripted.script = answer_early
    for _ in range(5):  # the reset meets either our read or our write first
        response, body = ask(client(rig, scripted), method="PUT", body=bytes(30 * 2**20))
        assert (response.status, body) == (413, b"no")


def test_a_broken_answer_is_not_quoted_and_a_cut_one_does_not_look_whole(rig, scripted):
    scripted.script = lambda sock: sock.sendall(f"HTTP/1.1 200 OK\r\n{VALUE}\r\n\r\n".encode())
    response, body = ask(client(rig, scripted))
    assert (response.status, b"(upstream-protocol)" in body) == (502, True)
    assert VALUE.encode() not in body
    cut = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"
    scripted.script = lambda sock: sock.sendall(cut)
    with pytest.raises((OSError, http.client.IncompleteRead)):
        ask(client(rig, scripted))


def test_either_end_leaving_closes_the_other(rig, scripted):
    left = threading.Event()

    def script(sock):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n")
        with contextlib.suppress(OSError):
            sock.recv(1)
        left.set()

    idle, scripted.script = descriptors(rig), script
    with dial(rig, scripted) as sock:
        sock.sendall(head(scripted))
        read_until(sock, b"\r\n\r\n")
    assert left.wait(60)
    scripted.script = lambda sock: sock.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
    with dial(rig, scripted) as sock:
        sock.sendall(head(scripted))
        assert read_all(sock) == b"HTTP/1.1 204 No Content\r\n\r\n"
    eventually(lambda: descriptors(rig) <= idle)


def test_a_websocket_works_and_its_echo_is_masked(rig, site, network):
    def echo(connection):
        connection.send(f"you are {connection.request.headers['Authorization']}")
        for message in connection:
            connection.send(message)

    with network.entered():
        listener = socket.create_server((site.address, 0))
    site.port = listener.getsockname()[1]
    configure(rig, site)
    with websockets.sync.server.serve(echo, sock=listener, ssl=site._tls) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with websockets.sync.client.connect(
            f"wss://{site.name}:{site.port}/",
            sock=rig.connect(site.name, site.port),
            ssl=ssl.create_default_context(cadata=CERTIFICATE),
            additional_headers=BEARER,
        ) as connection:
            assert connection.recv(60) == f"you are Bearer {PLACEHOLDER}"
            for message in (f"ends in {VALUE[:5]}", "", "x" * 300, bytes(200_000)):
                connection.send(message)
                assert connection.recv(60) == message


def test_secrets_outlive_the_sidekick_and_stay_off_its_disk_and_out_of_errors(rig, site):
    with pytest.raises(CallError) as refused:
        configure(rig, site, value=f"{VALUE}\r\nX: y")
    assert VALUE not in str(refused.value)
    rig.kill()
    rig.start()
    ask(client(rig, site))
    assert site.requests[0].headers["Authorization"] == f"Bearer {VALUE}"
    on_disk = b"".join(path.read_bytes() for path in rig.state.iterdir())
    assert site.name.encode() in on_disk
    assert VALUE.encode() not in on_disk
    assert b"PRIVATE KEY" not in on_disk
