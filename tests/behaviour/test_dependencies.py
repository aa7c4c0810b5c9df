"""`dependencies`, `env` and `setup`, with the real mise and a mirror of stand-in tools."""

import json
import threading
from types import SimpleNamespace

import pytest

from tests.support.mirror import HOST, Mirror
from tests.support.mocks import GitMock, HttpMock, TcpMock
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.

VERSIONS = "jq; node --version; prettier"
INSTALLED = ["jq-1.7.1 from the mirror", "v22.9.0", "prettier 3.3.0 on v22.9.0"]
GREETING = "a 'b' $HOME `id`\n김치"


def project(laptop, name, template, files=None):
    files = {"kimchi_workspace.yaml": json.dumps(template)} | (files or {})
    return make_repository(laptop.home / name, files)


def reasons(laptop, workspace, host):
    log = laptop.json("egress", "log", workspace)
    return {entry["reason"] for entry in log if entry["host"] == host}


@pytest.fixture(scope="module")
def mirror(network):
    with Mirror(network) as mirror:
        yield mirror


@pytest.fixture
def terminal(laptop):
    tmux = Tmux(laptop.env)
    tmux.onggi = lambda *arguments: tmux.start(laptop.command([laptop.program, *arguments]))
    yield tmux
    tmux.close()


@pytest.fixture(scope="module")
def tooled(laptop, network, mirror):
    """A workspace whose node, as it installs, looks around and leaves a process on the line."""
    hung_up = threading.Event()

    def hold(connection):
        try:
            connection.sendall(b"held\n")
            connection.recv(1)
        finally:
            hung_up.set()

    with (
        TcpMock(network, "held.dependencies.test", script=hold) as held,
        HttpMock(network, "denied.dependencies.test") as denied,
    ):
        stay = f"exec 3<>/dev/tcp/{held.name}/{held.port}; head -1 <&3 >~/held; exec sleep 98765"
        script = (
            f"(ls ~; env) >/tmp/seen; mv /tmp/seen ~; curl -si {denied.url} >~/denied;"
            f"setsid bash -c '{stay}' >/dev/null 2>&1 & until [ -s ~/held ]; do sleep 0.1; done"
            # The CLI asks every 2 s, and says nothing of an install that ends between two looks.
            "; sleep 3"
        )
        mirror.add_node("22.9.0", on_install=script)
        template = {
            "dependencies": ["prettier@latest", "jq", "node@22"],
            "egressPolicy": {"denied": [denied.name]},
            "env": {
                "GREETING": GREETING,
                "XDG_DATA_HOME": "/tmp/elsewhere",
                # Each would break an install or a transfer, if it got that far.
                "MISE_NODE_MIRROR_URL": denied.url,
                "GIT_OBJECT_DIRECTORY": "/nonexistent",
                "RSYNC_CHECKSUM_LIST": "unknown",
            },
            "setup": [f'({VERSIONS}) >~/setup.out; printf %s "$GREETING" >greeting'],
        }
        files = {
            "mise.toml": '[tools]\nnode = "18"\n[env]\nA = "{{exec(command=\'touch ~/ran\')}}"\n',
            ".tool-versions": "jq 1.5\n",
            "below/file": "",
        }
        root = project(laptop, "tooled", template, files)
        done = laptop.run("teleport", "--detach", "--json", cwd=root / "below")
        arrival = json.loads(done.stdout)
        yield SimpleNamespace(
            **arrival, root=root, said=done.stderr, hung_up=hung_up, denied=denied
        )


def test_tools_are_on_path_everywhere_and_need_no_network(laptop, mirror, tooled, terminal):
    asked = len(mirror.requests)
    assert "installing" in tooled.said
    for shell in (["bash", "-c"], ["bash", "-lc"]):
        done = laptop.run("exec", tooled.workspace, "--", *shell, VERSIONS)
        assert (done.stdout.splitlines(), done.stderr) == (INSTALLED, "")
    assert laptop.run("terminal", tooled.workspace, input=VERSIONS).stdout.splitlines() == INSTALLED
    terminal.onggi("attach", tooled.workspace)
    terminal.wait_for("tooled [1 main]")
    terminal.enter(VERSIONS)
    terminal.wait_for("\n".join(INSTALLED))
    assert "mise" not in terminal.text()
    assert laptop.sh(tooled.workspace, "ls ~").split().count("ran") == 0
    assert len(mirror.requests) == asked


def test_the_window_opens_on_an_empty_volume_and_shuts_for_good(laptop, tooled):
    seen = laptop.sh(tooled.workspace, "cat ~/seen")
    assert "KIMCHI_SANDBOX=1" in seen
    assert "tooled" not in seen
    assert "GREETING" not in seen
    assert "HTTP/1.1 403" in laptop.sh(tooled.workspace, "cat ~/denied")
    assert tooled.denied.connections == 0

    assert laptop.sh(tooled.workspace, "cat ~/held") == "held\n"
    eventually(tooled.hung_up.is_set)
    assert "98765" not in laptop.sh(tooled.workspace, "cat /proc/[0-9]*/cmdline; true")
    status = f"curl -s -o /dev/null -w '%{{http_code}}' http://{HOST}/node/index.json"
    assert laptop.sh(tooled.workspace, status) == "403"
    laptop.run("exec", tooled.workspace, "--", "mise", "use", "-g", "node@24", status=1)
    assert laptop.sh(tooled.workspace, VERSIONS).splitlines() == INSTALLED


def test_env_reaches_the_users_programs_as_text_and_no_transfer(laptop, tooled):
    assert laptop.sh(tooled.workspace, 'printf %s "$GREETING"') == GREETING
    eventually(lambda: laptop.sessions(tooled.workspace) == {"main": True, "setup": False})
    assert laptop.sh(tooled.workspace, "cat ~/setup.out").splitlines() == INSTALLED
    ends = ("--source", "tooled/greeting", "--target", "copy")
    laptop.run("sync", "down", "--workspace", tooled.workspace, *ends)
    assert (laptop.home / "copy").read_text() == GREETING


def test_a_package_brings_its_runtime_and_more_can_be_added_inside(laptop, mirror):
    mirror.add_package("cowsay", "1.0.0")
    template = {"dependencies": ["prettier@latest"], "egressPolicy": {"allowed": [HOST]}}
    root = project(laptop, "growing", template, {"mise.toml": '[env]\nA = "b"\n'})
    workspace = laptop.teleport(root)["workspace"]
    script = "prettier; mise use -g npm:cowsay node@22.3.0 >&2; cowsay"
    assert laptop.sh(workspace, script).splitlines() == [
        "prettier 3.3.0 on v24.1.0",
        "cowsay 1.0.0 on v22.3.0",
    ]
    assert reasons(laptop, workspace, HOST) == {"listed"}
    laptop.sh(workspace, "mise unuse -g npm:cowsay")
    assert laptop.sh(workspace, "command -v cowsay", status=1) == ""
    assert laptop.sessions(workspace) == {"main": True}


@pytest.mark.one_runtime
def test_a_failed_install_names_the_tool_and_shows_its_output(laptop, mirror):
    root = project(laptop, "failing", {"dependencies": ["jq", "node@99"]})
    said = laptop.run("teleport", "--detach", cwd=root, status=1).stderr
    assert "installing node@99 failed" in said
    assert "404 Not Found" in said


@pytest.mark.one_runtime
def test_setup_follows_a_clone_and_stops_at_the_first_failure(laptop, network, terminal):
    make_repository(laptop.home / "served/jar.git", {"note": "from the clone\n"})
    steps = ["cat note # a comment", "echo 'it''s'\nfalse | cat\ntouch ~/late", "touch ~/later"]
    root = project(laptop, "cloning", {"setup": steps})
    with GitMock(network, "git.dependencies.test", laptop.home / "served") as host:
        arrival = laptop.teleport(root, "--git-repo", f"{host.url}/jar.git")
    workspace = arrival["workspace"]
    assert arrival["session"] == "main"
    eventually(lambda: laptop.sessions(workspace) == {"main": True, "setup": False})
    terminal.onggi("attach", workspace, "setup")
    terminal.wait_for("setup (exit 1)]")
    terminal.wait_for("Setup stopped")
    assert "from the clone" in terminal.text()
    assert "command 2 of 3 failed with status 1:\necho 'it''s'" in terminal.text()
    assert laptop.sh(workspace, "ls ~") == "jar\n"
