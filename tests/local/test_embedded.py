"""The controller that the CLI starts for itself, and `serve`, `login` and `down`."""

import json
import stat
import subprocess

import pytest

from tests.support.controllers import controller_record, kill_controller, new_key
from tests.support.mocks import TcpMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually


@pytest.fixture
def project(tmp_path):
    return make_repository(tmp_path / "project")


def test_commands_that_start_at_once_share_one_private_controller(new_laptop):
    laptop = new_laptop()
    racers = [laptop.start("remote-sessions", "--json") for _ in range(4)]
    assert [json.loads(each.communicate()[0]) for each in racers] == [[]] * 4
    assert (laptop.state / "controller.log").read_text().count(
        "listening on http://127.0.0.1:"
    ) == 1
    assert stat.S_IMODE(laptop.state.stat().st_mode) == 0o700


def test_sessions_outlive_a_killed_controller_whose_port_gets_no_key(new_laptop, network, project):
    laptop = new_laptop()
    first = laptop.run("teleport", "--", "sh", "-c", "echo $$ > ~/pid; exec sleep 600", cwd=project)
    assert "on this machine" in first.stderr
    pid = eventually(lambda: laptop.sh("project", "cat ~/pid", status=None))
    kill_controller(laptop)
    with TcpMock(network, port=controller_record(laptop)["port"], address="127.0.0.1") as squatter:
        (workspace,) = laptop.workspaces().values()
    assert squatter.connections == 0
    assert (workspace["status"], workspace["sessions"][0]["alive"]) == ("ready", True)
    assert laptop.sh("project", f"cat /proc/{pid.strip()}/comm") == "sleep\n"


@pytest.mark.parametrize("killed_first", [False, True])
def test_down_hibernates_and_any_use_wakes(new_laptop, project, killed_first):
    laptop = new_laptop()
    workspace = laptop.teleport(project)["workspace"]
    laptop.sh(workspace, "echo work > unsaved; echo gone > /tmp/scratch")
    if killed_first:
        kill_controller(laptop)
    laptop.run("down")
    assert "No controller" in laptop.run("down").stderr
    for _ in range(2):
        asleep = laptop.workspaces()[workspace]
        assert (asleep["status"], asleep["sessions"][0]["alive"]) == ("hibernated", False)
    assert laptop.sh(workspace, "cat unsaved; ls /tmp") == "work\n"
    assert laptop.workspaces()[workspace]["status"] == "ready"


def test_creates_are_refused_below_the_disk_reserve(new_laptop, project):
    laptop = new_laptop(ONGGI_DISK_RESERVE="1Pi")
    assert "ONGGI_DISK_RESERVE" in laptop.run("teleport", cwd=project, status=1).stderr
    assert laptop.workspaces() == {}


def test_a_bad_setting_is_named(new_laptop):
    laptop = new_laptop(ONGGI_EGRESS_INTERNAL="10.0.0.0/8, http://x")
    assert "ONGGI_EGRESS_INTERNAL" in laptop.run("remote-sessions", status=2).stderr


def test_the_operators_default_policy_applies_without_a_template(new_laptop, network, project):
    defaults = project.parent / "defaults.yaml"
    defaults.write_text("egressPolicy: {allowed: [by-default.test]}\n")
    laptop = new_laptop(ONGGI_DEFAULTS=str(defaults), ONGGI_EGRESS_INTERNAL="by-default.test")
    with TcpMock(network, "by-default.test", greeting=b"hello\n") as host:
        laptop.teleport(project)
        assert laptop.sh("project", f"head -1 < /dev/tcp/by-default.test/{host.port}") == "hello\n"


def test_state_follows_xdg_at_any_depth_and_no_code_comes_from_the_project(new_laptop, project):
    laptop = new_laptop(ONGGI_HOME="")
    laptop.env["XDG_STATE_HOME"] = str(deep := laptop.home / ("deep " * 30))
    for module in ("onggi_controller", "typer", "socket"):
        (project / f"{module}.py").write_text("raise SystemExit('imported from the project')")
    laptop.teleport(project, "--allow-dirty")
    assert (deep / "onggi/store.sqlite").exists()


@pytest.fixture
def serve(new_laptop):
    started = []

    def serve(*arguments, **settings):
        host = new_laptop(**settings)
        started.append(host.start("serve", "--port", "0", *arguments))
        return host, started[-1].stderr.readline().rpartition(" ")[2].strip()

    yield serve
    for process in started:
        process.terminate()
        process.communicate()


def test_a_second_machine_logs_in_over_tls(serve, new_laptop, project, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", cert, "-keyout", key], check=True)
    host, url = serve(ONGGI_TLS_CERT=cert, ONGGI_TLS_KEY=key)
    api_key = new_key(host, "remote")["key"]
    laptop = new_laptop()
    assert "certificate" in laptop.run("login", url, input=api_key, status=1).stderr.lower()
    laptop.env["SSL_CERT_FILE"] = cert
    assert "API key" in laptop.run("login", url, input="wrong", status=1).stderr
    assert "as remote" in laptop.run("login", url, input=f"{api_key}\r\n").stderr

    laptop.teleport(project)
    assert laptop.sh("project", "cat README.md") == "hello\n"
    assert not (laptop.state / "store.sqlite").exists()
    assert stat.S_IMODE((laptop.state / "servers.json").stat().st_mode) == 0o600
    assert host.workspaces() == {}
    assert (
        len(new_laptop(ONGGI_ENDPOINT=url, ONGGI_API_KEY=api_key, SSL_CERT_FILE=cert).workspaces())
        == 1
    )

    elsewhere = {"ONGGI_ENDPOINT": "https://127.0.0.1:1"}
    assert "no key for" in laptop.run("remote-sessions", env=elsewhere, status=2).stderr
    laptop.run("login", "embedded")
    assert laptop.workspaces() == {}


def test_a_state_has_one_controller(serve):
    host, _ = serve()
    assert "already running" in host.run("serve", "--port", "0", status=3).stderr


def test_no_key_crosses_a_network_in_the_clear(new_laptop):
    laptop = new_laptop()
    assert "ONGGI_TLS_CERT" in laptop.run("serve", "--host", "0.0.0.0", status=2).stderr
    assert "https" in laptop.run("login", "http://server.test", input="key", status=2).stderr


def test_revoking_the_local_key_replaces_it(new_laptop):
    laptop = new_laptop()
    laptop.run("remote-sessions")
    (old,) = laptop.json("admin", "key", "list")
    laptop.run("admin", "key", "revoke", old["id"])
    assert laptop.workspaces() == {}
