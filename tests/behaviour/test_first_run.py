"""From a repository with no template to passing tests, and on to a template that has grown."""

import contextlib
import io
import zipfile

import pytest

from tests.support.mocks import HttpMock
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.tmux import Tmux

WHEEL = "brine-1.0-py3-none-any.whl"
HAS_BRINE = "python3 -c 'import brine' 2>/dev/null"
TEST = """import unittest, brine
class Brine(unittest.TestCase):
    def test_salt(self):
        self.assertEqual(brine.SALT, 7)
"""


def index_routes():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("brine.py", "SALT = 7\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: brine\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"brine-1.0.dist-info/{name}", text)
    page = f'<!DOCTYPE html><a href="/{WHEEL}">{WHEEL}</a>'.encode()
    return {
        "/simple/brine/": (200, {"Content-Type": "text/html"}, page),
        f"/{WHEEL}": (200, {}, wheel.getvalue()),
    }


@pytest.mark.one_runtime
def test_a_python_repository_with_no_template_passes_its_tests_by_keystrokes(laptop, network):
    project = make_repository(laptop.home / "pickles", {"requirements.txt": "brine==1.0\n"})
    write_files(project, {"test_brine.py": TEST})
    with (
        HttpMock(network, "first-index.test", routes=index_routes()) as index,
        contextlib.closing(Tmux(laptop.env, 140, 40)) as tmux,
    ):
        settings = f"[global]\nindex-url = {index.url}/simple\ntrusted-host = {index.name}\n"
        write_files(laptop.home, {".config/pip/pip.conf": settings})
        tmux.start(laptop.command([laptop.program, "teleport"], project))
        tmux.wait_for("Agree?")
        for words in ("first-index.test:80", "pip install -r", "Send 1 uncommitted change"):
            assert words in tmux.text()
        tmux.enter("y")
        tmux.wait_for("~/pickles")
        tmux.enter("until [ -e .venv/.gitignore ]; do sleep 0.2; done; echo made-$?")
        tmux.wait_for("made-0")
        # The shell was open before the install, whose last step puts the venv on PATH.
        tmux.enter(
            f"until {HAS_BRINE}; do sleep 0.5; hash -r; done; python3 -Bm unittest; echo =$?"
        )
        tmux.wait_for("=0")
        assert "Ran 1 test" in tmux.text()
        assert f"/{WHEEL}" in index.paths
        tmux.press("C-d")
        tmux.wait_for("status=0")
    assert git(project, "status", "--porcelain", "--ignored").strip() == "?? test_brine.py"
    assert laptop.sh("pickles", "git status --porcelain") == "?? test_brine.py\n"
    assert "refused" not in laptop.run("egress", "log", "pickles").stdout
    into = ("--workspace", "pickles", "--allow-dirty", "--detach")
    again = laptop.run("teleport", *into, cwd=project)
    assert "has changed" not in again.stderr
    write_files(project, {"kimchi_workspace.yaml": "env: {A: b}\n"})
    with contextlib.closing(Tmux(laptop.env, 140, 40)) as tmux:
        tmux.start(laptop.command([laptop.program, "teleport"], project))
        tmux.wait_for("only a new workspace would follow it")
        tmux.wait_for("Use it? [y/N]")
    laptop.run("delete", "pickles", "--yes")


@pytest.mark.one_runtime
def test_suggestions_are_written_and_a_sandboxs_own_widening_is_confirmed(laptop):
    start = "egressPolicy:\n  allowed:\n    - a.test  # ours\n  denied: [never.test]\n"
    project = make_repository(laptop.home / "relish", {"kimchi_workspace.yaml": start})
    template = project / "kimchi_workspace.yaml"
    workspace = laptop.teleport(project)["workspace"]
    laptop.sh(workspace, "curl -s http://wanted.test http://never.test")

    assert "\n+    - wanted.test:80\n " in laptop.run("egress", "suggest", cwd=project).stdout
    assert template.read_text() == start
    laptop.run("egress", "suggest", workspace, "--write", cwd=project)
    assert template.read_text() == start.replace("ours\n", "ours\n    - wanted.test:80\n")

    template.write_text(start)
    laptop.sh(workspace, "sed -i s/a.test/wider.test/ kimchi_workspace.yaml")
    laptop.run("sync", "down", "--source", "relish/", "--target", ".", cwd=project)
    commit(project, {})
    before = laptop.workspaces().keys()
    refused = laptop.run("teleport", "--detach", cwd=project, status=2)
    assert "allows wider.test" in refused.stderr
    assert laptop.workspaces().keys() == before
    widened = laptop.teleport(project, "--yes")["workspace"]
    assert laptop.workspaces()[widened]["spec"]["egressPolicy"]["allowed"] == ["wider.test"]
