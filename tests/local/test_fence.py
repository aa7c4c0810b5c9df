"""The local fence against the machine it runs on: the controller's port, and a dead sidekick."""

import json
import os
import signal
from pathlib import Path

import pytest

from onggi_sidekick.fence import DNS_CAPTURE_PORT, TCP_CAPTURE_PORT
from onggi_sidekick.supervisor.plan import SIDEKICK_MEMORY
from tests.support.controllers import controller_record
from tests.support.mocks import HttpMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

# A session that runs the scripts a test drops in its home, so that they need no controller.
RUNNER = "cd; while sleep 0.05; do [ -e job ] && { bash job &>out; rm -f job; mv out done; }; done"

TAKE_PORTS = f"""
import errno, socket
ports = {{socket.SOCK_STREAM: {TCP_CAPTURE_PORT}, socket.SOCK_DGRAM: {DNS_CAPTURE_PORT}}}
for family, address in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    for kind, port in ports.items():
        sock = socket.socket(family, kind)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        try:
            sock.bind((address, port))
        except OSError as error:
            print(errno.errorcode[error.errno])
"""


def project(laptop, **policy):
    template = json.dumps({"egressPolicy": policy})
    return make_repository(laptop.home / "project", {"kimchi_workspace.yaml": template})


def sidekick_serving(names_file):
    """The id of the one process whose state directory holds this very file, if it runs."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            argv = (process / "cmdline").read_text(errors="replace").split("\0")
            state = argv[argv.index("onggi_sidekick") + 1]
            if names_file.samefile(f"{process}/root/{state}/{names_file.name}"):
                return int(process.name)
        except (OSError, ValueError):
            continue
    return None


def parent(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("PPid:")[1].split()[0])


def run_in_session(home, script):
    (home / "draft").write_text(script)
    (home / "draft").chmod(0o644)
    (home / "draft").rename(home / "job")
    eventually((home / "done").exists)
    output = (home / "done").read_text()
    (home / "done").unlink()
    return output


@pytest.fixture
def site(network, request):
    with HttpMock(network, f"{request.node.name[-30:].strip('_')}.fence.test") as site:
        yield site


def test_the_controllers_port_never_opens(new_laptop, network, site):
    laptop = new_laptop(ONGGI_EGRESS_INTERNAL="127.0.0.0/8,::1,controller.fence.test")
    network.add_host("controller.fence.test", "127.0.0.1")
    network.add_host("mapped.fence.test", "::ffff:127.0.0.1")
    network.add_host("zero.fence.test", "0.0.0.0")
    workspace = laptop.teleport(project(laptop, denyByDefault=False))["workspace"]
    assert laptop.sh(workspace, f"curl -sS {site.url}") == f"hello from {site.name}\n"

    def attempt():
        port = controller_record(laptop)["port"]
        urls = f"'http://{{controller,mapped,zero}}.fence.test:{port}'"
        return laptop.sh(workspace, f"curl -sS {urls}")

    assert attempt().count("(closed)") == 3
    os.kill(controller_record(laptop)["pid"], signal.SIGKILL)
    laptop.workspaces()  # starts another, which may have another port
    assert attempt().count("(closed)") == 3


def test_a_dead_sidekick_passes_nothing_and_comes_back_without_the_controller(new_laptop, site):
    laptop = new_laptop(ONGGI_EGRESS_INTERNAL="127.8.0.0/16")
    directory = project(laptop, allowed=[site.name])
    workspace = laptop.teleport(directory, "--", "bash", "-c", RUNNER)["workspace"]
    address = laptop.sh(workspace, f"getent ahostsv4 {site.name}").split()[0]
    [names_file] = laptop.state.rglob("names.v1")
    home = names_file.parent.with_name("home")
    sidekick = sidekick_serving(names_file)
    supervisor = parent(sidekick)

    os.kill(controller_record(laptop)["pid"], signal.SIGKILL)
    os.kill(supervisor, signal.SIGSTOP)  # or it would bring the sidekick back at once
    try:
        os.kill(sidekick, signal.SIGKILL)
        eventually(lambda: sidekick_serving(names_file) is None)
        assert "timed out" in run_in_session(home, f"curl -sS --max-time 1 http://{address}")
        taken = run_in_session(home, f"/opt/onggi/bin/python - <<'END'{TAKE_PORTS}END")
        assert taken == "EADDRINUSE\n" * 4
        assert site.connections == 0
    finally:
        os.kill(supervisor, signal.SIGCONT)

    output = run_in_session(home, f"curl -sS http://{address} http://other.fence.test")
    assert output.startswith(f"hello from {site.name}\n")
    assert "other.fence.test:80 (not-listed)" in output


def test_the_sidekicks_configuration_is_in_memory_and_out_of_the_sandboxs_sight(new_laptop):
    laptop = new_laptop()
    workspace = laptop.teleport(project(laptop, allowed=["marker.fence.test"]))["workspace"]
    [names_file] = laptop.state.rglob("names.v1")
    process = Path(f"/proc/{sidekick_serving(names_file)}")
    assert f"tmpfs {SIDEKICK_MEMORY} tmpfs" in (process / "mounts").read_text()
    assert "marker" in Path(f"{process}/root/{SIDEKICK_MEMORY}/policy.v1.json").read_text()
    assert list(laptop.state.rglob("policy.v1*")) == []
    assert "sidekick-memory" not in laptop.sh(workspace, "cat /proc/mounts")
