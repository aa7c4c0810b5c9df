"""One workspace or client misbehaves, and the controller and a neighbour go on working.

Only outcomes count: each neighbourly act must succeed while the abuse is known to be under way.
"""

import contextlib
import itertools
import os
import signal
import socketserver
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from onggi_common.channel.framing import encode
from onggi_common.channel.socket_paths import short_address
from onggi_controller.runtimes.local.folder import Folder
from onggi_controller.web.auth.failed_logins import MAX_FAILURES
from onggi_controller.web.auth.socket_limit import MAX_OF_A_KIND
from onggi_controller.web.gateway.relay import MAX_FRAME_BYTES
from onggi_worker.sessions.calls import MAX_VIEWERS
from tests.local.machine import pid_of
from tests.support.api import StockClient, bearer, read_until
from tests.support.controllers import controller_record, controller_url, new_key
from tests.support.waiting import eventually

# The sidekick refuses every one of these connections, as the name is not listed.
NETWORK_FLOOD = """
import itertools, resource, socket, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
def look_up():
    for number in itertools.count():
        try: socket.gethostbyname(f"n{number}.flood.test")
        except OSError: pass
threading.Thread(target=look_up).start()
address, held = (socket.gethostbyname("unlisted.flood.test"), 443), []
for number in itertools.count():
    try: held = [*held[-1500:], socket.create_connection(address)]
    except OSError: pass
    if number == 1500: print("flooding", flush=True)
"""
SERIALS = itertools.count()


class Tenant:
    def __init__(self, laptop, name):
        self.client = StockClient(controller_url(laptop), new_key(laptop, name)["key"])
        self.id = self.client.create()
        self.client.start_session(self.id, "cat", command=["cat"]).raise_for_status()
        self.token = self.client.token(self.id)

    def socket(self, route):
        return self.client.socket(self.id, route, self.token)

    def start(self, *command):
        name = f"s{next(SERIALS)}"
        self.client.start_session(self.id, name, command=command).raise_for_status()
        return name

    def assert_works(self):
        with self.socket(f"v1/terminal/{self.start('sh')}") as terminal:
            terminal.send(b"echo $((6 * 7))-done\n")
            read_until(terminal, b"42-done")
        (listed,) = self.client.http.get("/v1/workspaces").json()["items"]
        assert listed["status"] == "ready"


@pytest.fixture(scope="module")
def tenants(laptop, network):
    with network.entered():
        tenants = Tenant(laptop, "noisy"), Tenant(laptop, "neighbour")
        controller = controller_record(laptop)["pid"]
        yield tenants
    assert controller_record(laptop)["pid"] == controller
    assert "Traceback" not in (laptop.state / "controller.log").read_text()


def test_floods_of_output_connections_and_lookups_spare_a_neighbour(tenants):
    noisy, neighbour = tenants
    output, network = noisy.start("yes"), noisy.start("/opt/onggi/bin/python", "-c", NETWORK_FLOOD)
    with noisy.socket(f"v1/terminal/{output}") as unread:
        read_until(unread, b"y\r\ny")
        with noisy.socket(f"v1/terminal/{network}") as progress:
            read_until(progress, b"flooding")
        neighbour.assert_works()
        for name in (output, network):
            assert noisy.client.worker("GET", noisy.id, f"session/{name}").json()["alive"]
            noisy.client.worker("DELETE", noisy.id, f"session/{name}").raise_for_status()
        with pytest.raises(ConnectionClosed):
            read_until(unread, b"never")
    noisy.assert_works()


def folder_of(laptop, workspace):
    (row,) = [each for each in laptop.json("admin", "workspace", "list") if each["id"] == workspace]
    return Folder(laptop.state / "workspaces" / row["sandbox"])


def test_a_stopped_worker_and_sidekick_spare_a_neighbour_and_their_owners_listing(laptop, tenants):
    noisy, neighbour = tenants
    folder = folder_of(laptop, noisy.id)
    stalled = [pid_of(folder, m) for m in ("onggi_worker", "onggi_sidekick")]
    with contextlib.ExitStack() as stack:
        for pid in stalled:
            os.kill(pid, signal.SIGSTOP)
        try:
            for _ in range(20):
                stack.enter_context(noisy.socket("v1/terminal/cat"))
            neighbour.assert_works()
            assert noisy.client.http.get("/v1/workspaces").json()["items"][0]["sessions"]
        finally:
            for pid in stalled:
                os.kill(pid, signal.SIGCONT)
    noisy.assert_works()


class FloodingWorker(socketserver.StreamRequestHandler):
    """Gives a viewer empty frames without end, and any other call the costliest reply that fits."""

    reply = encode({"result": {"sessions": [{}] * 1_300_000}})

    def handle(self):
        request = self.rfile.read(int.from_bytes(self.rfile.read(5)[1:]))
        with contextlib.suppress(OSError):
            while b'"attach"' in request:
                self.wfile.write(encode({"result": {}}) + encode(b"") * 50_000)
            self.wfile.write(self.reply)


@contextlib.contextmanager
def flooding_worker(folder):
    path = folder.path / "worker.sock"
    real = path.rename(path.with_name("real.sock"))
    with short_address(path) as address:
        server = socketserver.ThreadingUnixStreamServer(address, FloodingWorker)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    try:
        yield
    finally:
        real.replace(path)
        server.shutdown()
        server.server_close()


def test_a_worker_that_floods_its_replies_spares_a_neighbour(laptop, tenants):
    noisy, neighbour = tenants
    with flooding_worker(folder_of(laptop, noisy.id)), noisy.socket("v1/terminal/cat") as viewer:
        viewer.recv(60)
        refused = noisy.client.start_session(noisy.id, "refused", command=["true"])
        assert (refused.status_code, "over 100000 values" in refused.text) == (502, True)
        assert noisy.client.worker("GET", noisy.id, "session").json()["cat"]["alive"]
        neighbour.assert_works()
        viewer.close_socket()  # a closing handshake would wait behind the flood
    noisy.assert_works()


def test_a_workspace_has_only_so_many_viewers_and_tunnels(tenants):
    noisy, neighbour = tenants
    sessions = [noisy.start("cat") for _ in range(MAX_OF_A_KIND // MAX_VIEWERS)]

    def admitted(route):
        with contextlib.suppress(ConnectionClosed, InvalidStatus):
            socket = stack.enter_context(noisy.socket(route))
            socket.recv(60)
            return socket

    with contextlib.ExitStack() as stack:
        for session in sessions * MAX_VIEWERS:
            viewer = eventually(lambda: admitted(f"v1/terminal/{session}"))  # noqa: B023
        with pytest.raises(ConnectionClosed, match="128 viewers; close one first"):
            stack.enter_context(noisy.socket("v1/terminal/cat")).recv(60)
        assert all(admitted("ssh") for _ in range(MAX_OF_A_KIND))
        with pytest.raises(InvalidStatus) as refusal:
            noisy.socket("ssh").close()
        assert refusal.value.response.status_code == 429
        assert b"128 SSH connections" in refusal.value.response.body
        neighbour.assert_works()
        viewer.close()
        eventually(lambda: admitted("v1/terminal/cat"))


def test_a_frame_past_the_limit_closes_only_its_socket(tenants):
    noisy, _ = tenants
    with noisy.socket("v1/terminal/cat?readOnly=true") as socket:
        socket.send(bytes(MAX_FRAME_BYTES))
        assert socket.ping().wait(60)
        with pytest.raises(ConnectionClosed):  # noqa: PT012
            socket.send(bytes(MAX_FRAME_BYTES + 1))
            read_until(socket, b"never")
    noisy.assert_works()


def test_a_strangers_failed_logins_get_429_and_lock_out_nobody_at_that_address(laptop, tenants):
    _, neighbour = tenants
    http = neighbour.client.http
    replies = [http.get("/v1/me", headers=bearer("guess")) for _ in range(2 * MAX_FAILURES + 1)]
    assert replies[0].status_code == 401
    assert {each.headers["retry-after"] for each in replies if each.status_code == 429} == {"60"}
    assert http.get("/v1/me", headers=bearer(new_key(laptop, "newcomer")["key"])).is_success
    neighbour.assert_works()
