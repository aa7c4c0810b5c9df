"""The main path from a wheel and from a git URL, each as root and as an ordinary user."""

import contextlib
import functools
import json
import os
import platform
import shutil
import signal
import subprocess
import threading
import uuid
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from onggi_common import mise
from onggi_common.home.paths import CONTROLLER_RECORD
from tests.support import installing
from tests.support.controllers import controller_url
from tests.support.installing import ORDINARY_UID
from tests.support.laptop import Laptop
from tests.support.mirror import MIRRORS, Mirror
from tests.support.mocks import GitMock, HttpMock, TcpMock
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.waiting import eventually

MISE = mise.PACKAGES[platform.machine()]
MISE_PATH = f"/npm/{MISE.name}/-/{MISE.name.partition('/')[2]}-{MISE.version}.tgz"


@pytest.fixture(scope="module")
def installed_from():
    """Gives the `onggi` installed from a "wheel" or from "git", each only once."""

    @functools.cache
    def install(origin):
        earlier = next(directory.glob("*/pyvenv.cfg"), None)
        source = installing.scratch_checkout(directory / "source")
        if origin == "wheel":
            requirement = installing.build_wheel(source, directory / "dist")
        else:
            requirement = f"git+{source.as_uri()}"
        program = installing.install(requirement, directory / origin, earlier and earlier.parent)
        shutil.rmtree(source)
        return program

    with installing.open_directory() as directory:
        yield install


@pytest.fixture(scope="module")
def hosts(network, tmp_path_factory):
    """For each tool, a host that the template allows and one that it does not."""
    served = tmp_path_factory.mktemp("served")
    make_repository(served / "library", {"library.txt": "from the git host\n"})
    with contextlib.ExitStack() as stack:

        def trio(domain):
            return SimpleNamespace(
                web=stack.enter_context(HttpMock(network, f"web.{domain}")),
                git=stack.enter_context(GitMock(network, f"git.{domain}", served)),
                echo=stack.enter_context(TcpMock(network, f"echo.{domain}", greeting=b"hello\n")),
            )

        yield SimpleNamespace(allowed=trio("installed.test"), other=trio("uninstalled.test"))


@contextlib.contextmanager
def installed_laptop(kind, network, installed_from):
    """An ordinary user cannot write to the installation, which is root's."""
    origin, who = kind.split("-")
    program, uid = installed_from(origin), ORDINARY_UID if who == "user" else None
    with (
        installing.open_directory() as directory,
        installing.ordinary_account(network, directory / "home"),
    ):
        settings = {"ONGGI_EGRESS_INTERNAL": network.MOCKS, "ONGGI_MIRRORS": json.dumps(MIRRORS)}
        laptop = Laptop(directory / "home", network, settings, program, uid)
        give_home(laptop)
        with contextlib.closing(laptop):
            yield laptop


def give_home(laptop):
    if laptop.uid:
        installing.run("chown", "-R", f"{laptop.uid}:{laptop.uid}", laptop.home)


@pytest.fixture(scope="module", params=["wheel-root", "wheel-user", "git-root", "git-user"])
def teleported(request, network, installed_from):
    """A workspace made from a repository with staged, unstaged and untracked changes.

    Its server cannot download mise, which must make no difference to it.
    """
    with installed_laptop(request.param, network, installed_from) as laptop:
        project = make_repository(laptop.home / "project", {"a.txt": "a\n", "src/b.txt": "b\n"})
        commit(project, {"kimchi_workspace.yaml": 'egressPolicy: {allowed: ["*.installed.test"]}'})
        write_files(project, {"a.txt": "staged\n", "src/b.txt": "changed\n", "new.txt": "new\n"})
        git(project, "add", "a.txt")
        status, log = git(project, "status", "--porcelain", "--branch"), git(project, "log")
        give_home(laptop)
        marker = f"marker-{uuid.uuid4()}"
        session = f"until [ -e ~/asked ]; do sleep 0.1; done; touch ~/answered; read _ # {marker}"
        made = laptop.teleport(project, "--allow-dirty", "--", "sh", "-c", session)
        yield SimpleNamespace(
            laptop=laptop,
            id=made["workspace"],
            sh=lambda script: laptop.sh(made["workspace"], script),
            status=status,
            log=log,
            marker=marker,
        )


def test_git_sees_the_same_at_both_ends(teleported):
    assert len(teleported.status.splitlines()) == 4
    assert teleported.sh("git status --porcelain --branch") == teleported.status
    assert teleported.sh("git log") == teleported.log


def test_the_session_outlives_the_command_that_started_it(teleported):
    teleported.sh("touch ~/asked")
    eventually(lambda: "answered" in teleported.sh("ls ~"))
    (session,) = teleported.laptop.workspaces()[teleported.id]["sessions"]
    assert session["alive"]


def console_libraries():
    """What the tests' own editable install was given."""
    return {each.name: each.read_bytes() for each in files("onggi_xterm").iterdir()}


def test_the_console_is_served_with_its_terminal_and_the_licences(teleported, network):
    url = f"{controller_url(teleported.laptop)}/console/"
    libraries = console_libraries()
    assert b"xterm.js authors" in libraries["xterm-license.txt"]
    with network.entered(), httpx.Client(base_url=url, trust_env=False) as http:
        assert "<title>" in http.get("").text
        assert {name: http.get(f"vendor/{name}").content for name in libraries} == libraries


def host_uids(marker):
    """The real, effective, saved and file system uids of processes with `marker` in their argv."""
    uids = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (process / "cmdline").read_bytes():
                status = (process / "status").read_text()
                uids.update(map(int, status.partition("\nUid:")[2].split()[:4]))
    return uids


def test_the_session_is_not_root_on_the_host(teleported):
    (uid,) = eventually(lambda: host_uids(teleported.marker))
    assert uid != 0
    assert teleported.laptop.uid in (None, uid)


def attempts(trio, host):
    """What curl, git and a raw socket each get, or `refused`. `host` gives a mock's spelling."""
    commands = [
        f"curl -fsS http://{host(trio.web)}/",
        f"cd $(mktemp -d) && git clone -q http://{host(trio.git)}/library . && cat library.txt",
        f"head -n 1 </dev/tcp/{host(trio.echo)}/{trio.echo.port} | grep -x hello",
    ]
    return "\n".join(f"({command}) 2>/dev/null || echo refused" for command in commands)


def test_curl_git_and_a_socket_reach_an_allowed_host(teleported, hosts):
    assert teleported.sh(attempts(hosts.allowed, lambda mock: mock.name)).splitlines() == [
        "hello from web.installed.test",
        "from the git host",
        "hello",
    ]


def test_they_reach_nothing_else(teleported, hosts):
    for host in (lambda mock: mock.name, lambda mock: mock.address):
        assert teleported.sh(attempts(hosts.other, host)).splitlines() == ["refused"] * 3
    assert [mock.connections for mock in vars(hosts.other).values()] == [0, 0, 0]
    log = teleported.laptop.json("egress", "log", teleported.id)
    refused = {entry["host"] for entry in log if not entry["allowed"]}
    assert refused >= {mock.name for mock in vars(hosts.other).values()}


class SlowMirror(Mirror):
    """Serves mise's real package, but only once `go` is set."""

    def __init__(self, network):
        self.go = threading.Event()
        super().__init__(network)

    def respond(self, request):
        if request.path == MISE_PATH and request.path in self.files:
            self.go.wait(120)
        return super().respond(request)


@pytest.fixture(scope="module")
def mise_package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mise")
    package = f"{MISE.name}@{MISE.version}"
    installing.run("npm", "pack", "--ignore-scripts", f"--pack-destination={folder}", package)
    return next(folder.glob("*.tgz")).read_bytes()


@pytest.fixture(scope="module")
def shared_mirror(network):
    with SlowMirror(network) as mirror:
        yield mirror


@pytest.fixture
def mirror(shared_mirror):
    yield shared_mirror
    shared_mirror.go.set()
    shared_mirror.files.pop(MISE_PATH, None)
    shared_mirror.go.clear()


def needing_jq(laptop, name):
    return make_repository(laptop.home / name, {"kimchi_workspace.yaml": "dependencies: [jq]"})


def test_first_uses_wait_for_one_download_of_mise(network, installed_from, mirror, mise_package):
    mirror.files[MISE_PATH] = mise_package
    mirror.requests.clear()
    with installed_laptop("wheel-user", network, installed_from) as laptop:
        plain = make_repository(laptop.home / "plain")
        first, second = needing_jq(laptop, "first"), needing_jq(laptop, "second")
        give_home(laptop)
        early = laptop.teleport(plain)["workspace"]
        teleport = ("teleport", "--detach", "--json")
        with (
            laptop.start("exec", early, "--", "mise", "--version") as by_hand,
            laptop.start(*teleport, cwd=first) as one,
            laptop.start(*teleport, cwd=second) as two,
        ):
            assert "Waiting for the server to download mise" in by_hand.stderr.readline()
            eventually(lambda: len(laptop.workspaces()) == 3)
            mirror.go.set()
            assert by_hand.communicate()[0].startswith(mise.VERSION)
            for stdout, stderr in (one.communicate(), two.communicate()):
                assert stdout, stderr
                assert "from the mirror" in laptop.sh(json.loads(stdout)["workspace"], "jq")
        laptop.run("down")
        assert laptop.sh(early, "mise --version").startswith(mise.VERSION)
    assert mirror.paths.count(MISE_PATH) == 1


def test_a_failed_download_of_mise_is_explained_and_tried_again(
    network, installed_from, mirror, mise_package
):
    with installed_laptop("git-root", network, installed_from) as laptop:
        project = needing_jq(laptop, "project")
        refused = laptop.run("teleport", "--detach", cwd=project, status=1)
        assert "mirror.test answered 404" in refused.stderr
        assert "ONGGI_MIRRORS" in refused.stderr
        (check,) = (each for each in laptop.json("doctor") if each["name"] == "mise")
        assert (check["status"], "answered 404" in check["detail"]) == ("warning", True)

        # The next try hangs, and ends with the server.
        mirror.files[MISE_PATH] = mise_package
        mirror.requests.clear()
        early = laptop.teleport(make_repository(laptop.home / "plain"))["workspace"]
        eventually(lambda: MISE_PATH in mirror.paths)
        os.kill(json.loads((laptop.state / CONTROLLER_RECORD).read_text())["pid"], signal.SIGKILL)
        assert "was interrupted" in laptop.sh(early, "mise --version 2>&1", status=1)

        mirror.go.set()
        assert "from the mirror" in laptop.sh(laptop.teleport(project)["workspace"], "jq")
        assert laptop.sh(early, "mise --version").startswith(mise.VERSION)
        (check,) = (each for each in laptop.json("doctor") if each["name"] == "mise")
        assert check["status"] == "ok"


@pytest.fixture
def no_npm():
    with installing.without_npm() as env:
        yield env


def test_the_run_script_installs_once_and_works_in_the_callers_directory(tmp_path, network, no_npm):
    checkout = installing.scratch_checkout(tmp_path / "my code" / "onggi")
    link = tmp_path / "link"
    link.symlink_to(checkout / "scripts/run")
    project = make_repository(tmp_path / "project", {"kimchi_workspace.yaml": "dependencies: [fd]"})
    # What `cat` prints is the input that the script left unread.
    command = ["env", "PIP_COMPILE=false", "sh", "-c", '"$0" validate --json && cat', link]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"env": no_npm}

    def finish(process):
        stdout, stderr = process.communicate("unread")
        assert stdout.endswith("}\nunread"), stderr
        assert json.loads(stdout.removesuffix("unread"))["spec"] == {"dependencies": ["fd"]}
        return stderr

    at_once = [subprocess.Popen(command, cwd=project, text=True, **pipes) for _ in range(2)]
    assert "".join(map(finish, at_once)).count("Installing Python packages") == 1
    assert (checkout / ".venv/bin/onggi").exists()
    fetched = checkout.glob(".venv/lib/*/site-packages/onggi_xterm/*")
    assert {each.name: each.read_bytes() for each in fetched} == console_libraries()
    assert git(checkout, "status", "--porcelain") == ""
    offline = subprocess.Popen(network.command(command, project), text=True, **pipes)
    assert finish(offline) == ""
