"""A system of the workspace's own: an image from a real registry, `sudo`, and real packages."""

import contextlib
import json
from types import SimpleNamespace

import pytest

from tests.support import debian
from tests.support.registry import ARCHITECTURE, Registry, layer
from tests.support.repositories import make_repository

pytestmark = [pytest.mark.debian, pytest.mark.timeout(900)]

TOOL = b"#!/bin/sh\necho the tool of $FLAVOUR\n"


def project(laptop, name, template, files=None):
    files = {"kimchi_workspace.yaml": json.dumps(template)} | (files or {})
    return make_repository(laptop.home / name, files)


@pytest.fixture(scope="module")
def apt(network):
    with debian.apt_mirror(network) as mirrors:
        yield mirrors


@pytest.fixture(scope="module")
def registry(network, tmp_path_factory):
    with contextlib.closing(Registry(network, tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture(scope="module")
def imaged(laptop, registry, apt):
    """A workspace on an image that has no Python, git or rsync, and whose apt is not allowed."""
    added = {"team/bin/tool": TOOL, "team/old": b"", "etc/profile": b"PATH=/usr/bin\n"}
    layers = [debian.archive().read_bytes(), layer(added), layer({"team/.wh.old": b""})]
    variables = ["FLAVOUR=the image", "PATH=/team/bin:/usr/bin", "HOME=/root"]
    image = registry.push("team/dev:3", layers, variables, ("s390x", ARCHITECTURE))
    root = project(laptop, "imaged", {"image": image})
    return SimpleNamespace(root=root, **laptop.teleport(root))


def test_an_image_gives_its_files_and_variables_and_onggi_brings_the_rest(laptop, imaged):
    script = "tool; bash -lc tool; ls /team; echo $HOME $(id -un); command -v python3 || echo none"
    assert laptop.sh(imaged.workspace, script).splitlines() == [
        *["the tool of the image"] * 2,
        *("bin", "/home/sandbox sandbox", "none"),
    ]
    laptop.sh(imaged.workspace, "echo there >new; git add new; git commit -qm there")
    laptop.run("pull", imaged.workspace, cwd=imaged.root)
    assert (imaged.root / "new").read_text() == "there\n"
    ends = ("--source", "/team/bin/tool", "--target", "tool")
    laptop.run("sync", "down", "--workspace", imaged.workspace, *ends)
    assert (laptop.home / "tool").read_bytes() == TOOL


def test_apt_follows_the_policy_and_what_it_installs_is_kept(laptop, imaged, apt):
    asked = sum(len(each.requests) for each in apt)
    refused = laptop.run(
        "exec", imaged.workspace, "--", "sudo", "apt-get", "install", "-y", "hello", status=100
    )
    assert "403" in refused.stderr
    assert sum(len(each.requests) for each in apt) == asked
    for host in debian.apt_hosts():
        laptop.run("egress", "allow", imaged.workspace, f"{host}:80")
    laptop.sh(imaged.workspace, "sudo apt-get install -y hello && sudo rm /team/bin/tool")
    check = "hello; dpkg -s hello | grep Status; ls -A ~ /team/bin | grep -c 'onggi\\|tool'; true"
    kept = "Hello, world!\nStatus: install ok installed\n0\n"

    laptop.run("hibernate", imaged.workspace)
    fork = laptop.json("fork", imaged.workspace)["workspace"]
    assert laptop.sh(fork, check) == laptop.sh(imaged.workspace, check) == kept
    assert laptop.sh(fork, "echo $FLAVOUR; sudo touch /usr/forked") == "the image\n"
    assert laptop.sh(imaged.workspace, "ls /usr/forked", status=2) == ""
    laptop.run("delete", fork, "--yes", "--purge")


def test_sudo_is_believed_and_gives_nothing(laptop, imaged):
    script = """
        sudo id -un; sudo -u nobody id -un; sudo sudo A=b printenv A; sudo sh -c 'exit 7'; echo $?
        for user in root nobody '#0'; do
          sudo -u $user setpriv --reuid=1337 --clear-groups cat /proc/self/status |
            grep -E '^(Uid|Gid|Cap|NoNewPrivs)' | cut -f2- | tr '\\t' '\\n'
        done | sort -u | xargs
        sudo chown 1337 /usr/bin/hello; stat -c %u /usr/bin/hello
        sudo touch /opt/onggi/file /.onggi/base/usr/file 2>&1 | grep -c Read-only
    """
    lines = laptop.sh(imaged.workspace, script).splitlines()
    assert lines == ["root", "nobody", "b", "7", "0000000000000000 1 1000", "1000", "2"]


def test_work_can_be_pulled_from_a_workspace_that_broke_its_system(laptop, imaged):
    laptop.sh(imaged.workspace, "echo last >last; sudo rm /usr/bin/bash")
    laptop.run("hibernate", imaged.workspace)
    laptop.run("pull", imaged.workspace, cwd=imaged.root)
    assert (imaged.root / "last").read_text() == "last\n"
    assert "did not start on its own system" in laptop.run("remote-sessions").stdout
    done = laptop.run("exec", imaged.workspace, "--", "bash", "-lc", "ls /.onggi/set-aside/team")
    assert (done.stdout, "did not start on its own system" in done.stderr) == ("bin\n", True)


def test_a_musl_image_is_refused(laptop, registry):
    image = registry.push("musl", [layer({"lib/ld-musl-x86_64.so.1": b"", "bin/sh": b""})])
    root = project(laptop, "musl", {"image": image})
    said = laptop.run("teleport", "--detach", cwd=root, status=1).stderr
    assert f"the image {image} cannot be used: it is built on musl" in said


SUITE = """set -e
psql -d postgres -Atc 'select word from words'
chromium --headless --no-sandbox --dump-dom 2>/dev/null \
  'data:text/html,<script>document.write(6*7)</script>'
"""


def test_a_projects_tests_use_its_own_postgresql_and_chromium(laptop, apt):
    debian.archive()
    template = {
        "resources": {"memory": "1Gi", "pvcSize": "3Gi"},
        "packages": ["postgresql", "chromium"],
        "install": ["test -d ~/pg || initdb --no-sync ~/pg"],
        "services": {"db": {"run": "postgres -D ~/pg", "ready": "pg_isready"}},
        "setup": ["psql -d postgres -c \"create table words as select 'kimchi' as word\""],
    }
    workspace = laptop.teleport(project(laptop, "suite", template, {"test.sh": SUITE}))["workspace"]
    word, page = laptop.sh(workspace, "sh test.sh").split("\n", 1)
    assert (word, "<body>42</body>" in page) == ("kimchi", True)
    log = laptop.json("egress", "log", workspace)
    reasons = {each["reason"] for each in log if each["host"] in debian.apt_hosts()}
    assert reasons == {"install-window"}

    laptop.run("hibernate", workspace)
    own_cluster = "sudo pg_conftool set port 5433 && sudo service postgresql start >&2 && "
    own_cluster += "sudo -u postgres psql -p5433"
    script = f"sh test.sh | head -1; {own_cluster} -Atc 'select current_user'"
    assert laptop.sh(workspace, script) == "kimchi\npostgres\n"
    laptop.run("delete", workspace, "--yes", "--purge")
