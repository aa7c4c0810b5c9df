"""A server that is too old is refused and never asked to change anything, but it can be stopped."""

import contextlib
import http.server
import json
import socketserver
import threading

import pytest
from typer.testing import CliRunner

from onggi.api.client import Client
from onggi.commands.app import app
from onggi.connection import apparmor, embedded
from onggi.errors import ApiError, OnggiError, OutdatedServerError, UnreachableError
from onggi.state.servers import Server
from onggi_common.channel.socket_paths import short_address
from onggi_common.home import paths
from onggi_common.protocol import PROTOCOL, PROTOCOL_HEADER

pytestmark = pytest.mark.usefixtures("home")

RESULT = json.dumps({"username": "ada", "trashed": None})
REFUSAL = json.dumps({"message": "no such thing", "fieldViolations": []})


class StandIn(http.server.BaseHTTPRequestHandler):
    """Gives every request its server's one reply. By default it is 0.2.0, which has no number."""

    def answer(self):
        server = self.server
        server.requests.append((self.command, self.path.partition("?")[0]))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/v1/controller:down" and server.status == 200:
            (paths.state_directory() / paths.CONTROLLER_RECORD).unlink()
        self.send_response_only(server.status)
        if server.protocol is not None:
            self.send_header(PROTOCOL_HEADER, server.protocol)
        self.send_header("Content-Length", len(server.body))
        self.end_headers()
        self.wfile.write(server.body.encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815


@contextlib.contextmanager
def serving(server):
    server.requests, server.status, server.body, server.protocol = [], 200, RESULT, None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def controller(home, monkeypatch):
    monkeypatch.setattr(embedded, "require_linux", lambda: None)
    (home / paths.CONTROLLER_KEY).write_text("made-up")
    (home / paths.CONTROLLER_RECORD).write_text("{}")
    with short_address(embedded.socket_path()) as address:
        server = socketserver.UnixStreamServer(address, StandIn)
    with serving(server):
        server.client = Client()
        yield server


@pytest.fixture
def remote():
    with serving(socketserver.TCPServer(("127.0.0.1", 0), StandIn)) as server:
        server.client = Client(Server(f"http://127.0.0.1:{server.server_address[1]}", "made-up"))
        yield server


@pytest.fixture(params=["controller", "remote"])
def server(request):
    server = request.getfixturevalue(request.param)
    with contextlib.closing(server.client):
        yield server


@pytest.mark.parametrize("number", [None, PROTOCOL - 1, "", "soon"])
@pytest.mark.parametrize(("status", "body"), [(200, RESULT), (404, REFUSAL)])
def test_an_old_server_is_refused_and_is_sent_nothing_but_reads(server, number, status, body):
    server.protocol, server.status, server.body = number, status, body
    client = server.client
    for call in (
        client.whoami,
        lambda: client.delete("id"),
        lambda: client.hibernate("id"),
        lambda: client.change("id", name="new"),
        lambda: client.snapshots.upload("id", [b"tar"], None),
        lambda: list(client.snapshots.download("id")),
    ):
        with pytest.raises(OutdatedServerError):
            call()
    assert set(server.requests) == {("GET", "/v1/me")}


@pytest.mark.parametrize("number", [PROTOCOL, PROTOCOL + 10])
def test_a_current_server_costs_no_request_after_its_first_reply(server, number):
    server.protocol = number
    assert server.client.whoami()["username"] == "ada"
    server.client.transfer("id", "bo")
    assert [method for method, _ in server.requests] == ["GET", "POST"]
    server.status, server.body = 404, REFUSAL
    with pytest.raises(ApiError, match="no such thing"):
        server.client.delete("id")
    assert server.requests[-1] == ("DELETE", "/v1/workspaces/id")


def test_a_server_that_was_rolled_back_is_not_asked_to_delete(server):
    server.protocol = PROTOCOL
    server.client.delete("one")
    server.protocol = None
    with pytest.raises(OutdatedServerError):
        server.client.delete("two")
    assert [path for method, path in server.requests if method != "GET"] == ["/v1/workspaces/one"]


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (502, "<h1>Bad Gateway</h1>", UnreachableError, "answered 502; try again"),
        (503, REFUSAL, UnreachableError, "no such thing"),
        (403, '{"message": "Forbidden"}', ApiError, "Forbidden"),
        (200, "<h1>Welcome</h1>", OnggiError, "answered 200, and not as Onggi does"),
        (404, "<h1>Not Found</h1>", OnggiError, "answered 404, and not as Onggi does"),
    ],
)
def test_a_proxy_or_a_stranger_is_not_called_old(server, status, body, kind, message):
    server.status, server.body = status, body
    for call in (server.client.whoami, lambda: server.client.delete("id")):
        with pytest.raises(kind, match=message):
            call()
    assert set(server.requests) == {("GET", "/v1/me")}


def test_down_stops_an_old_controller(controller):
    CliRunner().invoke(app, ["down", "--yes"], catch_exceptions=False)
    assert controller.requests[-1] == ("POST", "/v1/controller:down")
    assert embedded.is_down()


def test_a_controller_that_refuses_to_stop_says_why(controller):
    controller.status, controller.body = 403, REFUSAL
    with pytest.raises(OnggiError, match="did not stop: no such thing"):
        embedded.go_down()


@pytest.mark.parametrize(("number", "status"), [(None, "failed"), (PROTOCOL, "ok")])
def test_doctor_names_an_old_controller(controller, monkeypatch, number, status):
    controller.protocol = number
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(embedded, "checks", list)
    monkeypatch.setattr(apparmor, "offer_apparmor", lambda _: None)
    checks = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).stdout)
    (check,) = (each for each in checks if each["name"] == "server")
    assert (check["status"], "too old" in check["detail"]) == (status, status == "failed")
