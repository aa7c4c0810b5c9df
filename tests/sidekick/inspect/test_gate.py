import ssl

import pytest

from onggi_sidekick.inspect.gate import MAX_HEAD_BYTES, Gate
from tests.sidekick.properties import FOREIGN_REQUEST, REQUESTS, hello_for, in_records, through_gate
from tests.sidekick.rig import read_all
from tests.support.mocks import HttpMock, HttpsMock

PACKET_SIZES = (1, 7, 2**20)


@pytest.mark.parametrize("record_size", [1, 50, 2**14])
def test_the_tls_name_is_checked_however_the_hello_is_cut(record_size):
    for size in PACKET_SIZES:
        for name in ("a.test", "A.TEST", None):
            hello = in_records(hello_for(name), record_size) + b"\x17more"
            assert through_gate(hello, size) == (hello, None)
        passed, reason = through_gate(in_records(hello_for("b.test"), record_size), size)
        assert (len(passed) < 3, reason) == (True, "tls-name-mismatch")


@pytest.mark.parametrize(
    ("request_head", "reason"),
    [
        (b"GET / HTTP/1.1\r\nHost: b.test", "host-mismatch"),
        (b"\r\n get\v / http/1.1\nhost:b.test", "host-mismatch"),
        (b"GET / HTTP/1.1\r\nHost: a.test:81", "host-mismatch"),
        (b"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test", "host-mismatch"),
        (b"GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test", "host-mismatch"),
        (b"CONNECT b.test:80 HTTP/1.1", "host-mismatch"),
        (b"GET / HTTP/1.1\r\nHost : b.test", "malformed-request"),
        (b"GET / HTTP/1.1\r\nHost: a.test\r\n b.test", "malformed-request"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 99", "malformed-request"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", "malformed-request"),
    ],
)
def test_every_request_of_a_plain_connection_is_checked(request_head, reason):
    for size in PACKET_SIZES:
        passed, found = through_gate(REQUESTS + request_head + b"\r\n\r\n", size)
        assert found == reason
        assert b"\n" not in passed[len(REQUESTS) :].strip(b"\r\n")


def test_a_body_is_not_taken_for_a_request():
    data = b"PUT / HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(FOREIGN_REQUEST) + FOREIGN_REQUEST
    for size in PACKET_SIZES:
        assert through_gate(data + REQUESTS, size) == (data + REQUESTS, None)


def test_a_synthetic_address_may_stand_for_the_name_but_a_real_one_may_not():
    for address, reason in ((b"198.18.1.1", None), (b"192.0.2.1", "host-mismatch")):
        assert through_gate(b"GET / HTTP/1.1\r\nHost: %b\r\n\r\n" % address, 7)[1] == reason


def test_an_endless_head_is_refused():
    for start in (b"GET /", b"GET / HTTP/1.1\r\nX: "):
        assert through_gate(start + b"x" * MAX_HEAD_BYTES, 1000)[1] == "malformed-request"


@pytest.mark.parametrize(
    "opening",
    [b"x", b"PING", b"get key\r\n", b"SSH-2.0-x\r\n", b"\x16", b"\x16\x03\0\0\1\0", b"\0\0\0\x08"],
)
def test_other_protocols_are_never_held(opening):
    assert Gate("a.test", 80).admit(opening) == opening


def test_a_real_sidekick_refuses_other_names_and_says_why(rig, mock, tmp_path):
    site, secure = mock(HttpMock), mock(HttpsMock, tmp_path)
    rig.configure(site.name, secure.name)
    sock = rig.connect(site.name, 80)
    sock.sendall(f"GET /first HTTP/1.1\r\nHost: {site.name}\r\n\r\n".encode())
    while not sock.recv(999).endswith(b".test\n"):
        pass
    sock.sendall(FOREIGN_REQUEST + bytes(8 * 2**20))
    assert b"(host-mismatch)" in read_all(sock)
    assert site.paths == ["/first"]

    context = ssl.create_default_context(cafile=secure.certificate)
    context.wrap_socket(rig.connect(secure.name, 443), server_hostname=secure.name).close()
    with pytest.raises(ssl.SSLError, match="ALERT_ACCESS_DENIED"):
        context.wrap_socket(rig.connect(secure.name, 443), server_hostname="b.test")
    reasons = [reason for *_, reason in rig.log()]
    assert reasons == ["listed", "host-mismatch", "listed", "listed", "tls-name-mismatch"]
