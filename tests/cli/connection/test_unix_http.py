"""Requests to the embedded controller are spelt as httpx spells them for any other server."""

import http.server
import socketserver
import threading

import httpx
import pytest

from onggi.connection import unix_http
from onggi.errors import UsageError


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        kind, _, boundary = self.headers.get("Content-Type", "").partition("; boundary=")
        body = body.replace(boundary.encode(), b"") if boundary else body
        body = f"{self.path} {kind} ".encode() + body
        promised = len(body) + (self.path == "/cut")
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (promised, body))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socketserver.UnixStreamServer("mirror.sock", Mirror) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"params": {"ref": "a&b=é #+", "quick": False, "n": 1, "tag": ["a:b", "c"], "no": []}},
        {"json": {"name": "é\n", "spec": None}},
        {"json": {}},
        {"json": {"long": "x" * 500_000}},
        {"files": {"request": (None, '{"cwd": "é"}', "application/json")}},
    ],
)
def test_a_request_is_the_same_as_httpx_sends(mirror, options):
    path = "/v1/a%2Fb/é x:wake"
    ours = unix_http.send("mirror.sock", "POST", path, {}, timeout=60, **options)
    threading.Thread(target=mirror.handle_request, daemon=True).start()
    with httpx.Client(transport=httpx.HTTPTransport(uds="mirror.sock", verify=False)) as client:
        assert ours == (200, client.post(f"http://localhost{path}", **options).content, None)


def test_a_reply_that_is_cut_off_is_a_failure(mirror):
    with pytest.raises(ConnectionError):
        unix_http.send("mirror.sock", "POST", "/cut", {}, timeout=60)


def test_a_key_that_is_no_header_is_not_shown():
    with pytest.raises(UsageError) as refusal:
        unix_http.send("mirror.sock", "POST", "/", {"Authorization": "hush\nx"}, timeout=60)
    assert "hush" not in str(refusal.value)
