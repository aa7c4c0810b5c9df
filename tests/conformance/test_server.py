"""`onggi serve` with a wildcard domain, and what the client sees of restarts and hibernation."""

import contextlib
import re
import subprocess
import uuid

import pytest

from tests.conformance import commands
from tests.conformance.client import AUGUST, HOME, Kimchi
from tests.conformance.cloud_agent import CloudAgent
from tests.conformance.commands import attached, close_code
from tests.conformance.seats import WORKSPACE, DomainSeat, local_host
from tests.support.api import read_until
from tests.support.controllers import new_key
from tests.support.laptop import Laptop
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.sandbox
DOMAIN = "served.conformance.test"


class Server:
    def __init__(self, home, network):
        self.host, self.address = local_host(home, network), network.next_address()
        self.certificate, key = str(home / "tls.crt"), str(home / "tls.key")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
        names = ["-addext", f"subjectAltName=DNS:{DOMAIN},DNS:*.{DOMAIN}"]
        files = ["-out", self.certificate, "-keyout", key]
        subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
        self.host.env |= {"ONGGI_TLS_CERT": self.certificate, "ONGGI_TLS_KEY": key}
        self.host.env["ONGGI_DOMAIN"] = DOMAIN
        network.add_host(DOMAIN, self.address)

    def start(self):
        log = self.host.home / "serve.log"
        with log.open("w") as file:
            self.process = self.host.start(
                "serve", f"--host={self.address}", "--port=443", stderr=file
            )
        eventually(lambda: ":443" in log.read_text())

    def stop(self):
        self.process.terminate()
        self.process.communicate()

    def close(self):
        self.host.close()
        self.stop()

    def seat(self, user):
        login = {"ONGGI_ENDPOINT": f"https://{DOMAIN}", "SSL_CERT_FILE": self.certificate}
        login["ONGGI_API_KEY"] = new_key(self.host, user)["key"]
        return DomainSeat(Laptop(self.host.home / user, self.host.network, login), self.address)


@pytest.fixture(scope="module")
def server(local_network, tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"), local_network)) as server:
        server.start()
        yield server


@pytest.fixture(scope="module")
def seat(server):
    return server.seat("owner")


def test_only_the_owners_upsert_counts(server, kimchi, worker):
    stranger = Kimchi(server.seat("stranger"))
    assert stranger.workspaces() == {}
    assert stranger.upsert(worker.id, "mine now").status_code in (403, 404, 409)
    assert kimchi.workspaces()[worker.id]["description"] == WORKSPACE


def test_a_terminal_and_a_cloud_agent_go_on_through_a_restart(server, seat, worker, tmp_path):
    assert re.fullmatch(rf"[a-z0-9-]+\.{DOMAIN}", worker.record["uri"])
    _, name, _ = commands.teleport(
        Kimchi(seat, AUGUST), WORKSPACE, make_repository(tmp_path / "jar")
    )
    agent = CloudAgent(worker)
    with attached(worker, name) as terminal, agent.connect() as socket:
        read_until(terminal, b"kimchi is ready")
        link = agent.begin(socket)
        agent.prompt(link, "wait go", "finished")
        link.read_until(lambda: link.said)
        server.stop()
        assert close_code(terminal) == 1012  # the client would take 1001 as final
    server.start()
    eventually(lambda: agent.next_move() != "poll")
    assert agent.next_move() == "reattach"
    with attached(worker, name) as terminal:
        read_until(terminal, b"kimchi is ready")
    commands.ssh(worker, f"touch {agent.cwd}/go")
    eventually(lambda: agent.next_move() == "collect")
    assert agent.collect() == "heard: finished"


def test_looking_wakes_nothing_and_sync_wakes_with_no_resume(
    server, seat, kimchi, worker, tmp_path
):
    mark = str(uuid.uuid4())
    commands.ssh(worker, f"echo -n {mark} > kept")
    agent = CloudAgent(worker)
    with agent.connect() as socket:
        link = agent.begin(socket)
        link.response(agent.prompt(link, "before the night"))
    server.close()
    server.start()

    probe = kimchi.exchange(kimchi.record("GET", worker.id).json())
    assert probe.session(agent.name)["agentRunning"] is False
    assert agent.name in commands.remote_sessions(kimchi)[worker.id]
    assert kimchi.workspaces()[worker.id]["status"] == "SUSPENDED"

    commands.sync_down(Kimchi(seat, AUGUST).open(WORKSPACE), f"{HOME}/kept", tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == mark
    assert agent.collect() == "heard: before the night"
