"""A working tree's trip through the real tunnel. Its many shapes are tested in tests/cli."""

import hashlib
import json
import random
import shutil

import pytest

from onggi.transfer.locks import exclusive
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.trees import VIEWS, make_large_repository, shell

COMPARISON = "\n".join(VIEWS)


@pytest.fixture(scope="module")
def project(laptop):
    project = make_large_repository(laptop.home / "big project")
    git(project, "remote", "add", "origin", "https://user:FAKE-SECRET@git.test/r")
    git(project, "update-ref", "refs/remotes/origin/main", "HEAD~")
    git(project, "branch", "--set-upstream-to=origin/main")
    write_files(project, {".env": "FAKE-SECRET", "#odd\nname": "x", "staged.txt": "staged\n"})
    git(project, "add", "staged.txt")
    return project


@pytest.fixture(scope="module")
def workspace(laptop, project):
    return laptop.teleport(project, "--allow-dirty")["workspace"]


@pytest.mark.one_runtime
def test_a_dirty_tree_is_refused_before_a_workspace_is_made(laptop, project):
    before = laptop.workspaces().keys()
    refusal = laptop.run("teleport", "--detach", cwd=project, status=2).stderr
    assert "package0/module0.py" in refusal
    assert "--allow-dirty" in refusal
    assert laptop.workspaces().keys() == before


def test_both_ends_agree_and_no_secret_arrives(laptop, project, workspace):
    (project / ".env").unlink()
    assert laptop.sh(workspace, COMPARISON) == shell(project, COMPARISON, laptop.home)
    assert laptop.sh(workspace, "git fsck --no-dangling --no-progress 2>&1") == ""
    assert laptop.sh(workspace, "grep -rl 'FAKE-SECRE[T]' ~ || true") == ""


@pytest.mark.one_runtime
def test_lfs_and_included_files_arrive(laptop, tmp_path):
    project = make_repository(tmp_path / "media", {".gitignore": ".env*\n"})
    script = """git lfs install --local; git lfs track '*.bin'
        git remote add origin https://git.test/r
        echo one > a.bin; git add .; git commit -qm one; echo two > a.bin; git commit -qam two
        echo asked > .env.test; echo FAKE > .env"""
    shell(project, script, laptop.home)
    done = laptop.run("teleport", "--json", "--no-git-token", "--include", ".env.t*", cwd=project)
    assert "stayed here:\n  .env\nTo send one, name it with `--include`." in done.stderr
    look = "git status -s; cat a.bin .env*; git checkout -q HEAD~; cat a.bin; git status -s"
    assert laptop.sh(json.loads(done.stdout)["workspace"], look) == "two\nasked\none\n"


def test_a_first_teleport_outlasts_a_dropped_link(laptop, tmp_path):
    content = random.Random(1).randbytes(2_000_000)
    project = make_repository(tmp_path / "dropped", {"large": content})
    # Of the first two connections, one carries the history and one the files. Each ends midway.
    ssh = f"""#!/bin/bash
        mkdir {tmp_path}/1 || mkdir {tmp_path}/2 || exec {shutil.which("ssh")} "$@"
        exec {shutil.which("ssh")} "$@" < <(stdbuf -o0 head -c 1000000; kill $$)"""
    write_files(tmp_path / "bin", {"ssh": ssh})
    (tmp_path / "bin/ssh").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{laptop.env['PATH']}"}
    done = laptop.run("teleport", "--json", cwd=project, env=env)
    assert "The connection was lost" in done.stderr
    arrived = laptop.sh(json.loads(done.stdout)["workspace"], "git status -s; sha256sum large")
    assert arrived == f"{hashlib.sha256(content).hexdigest()}  large\n"


@pytest.mark.one_runtime
def test_a_teleport_is_refused_while_another_transfer_runs(laptop, project, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", laptop.env["ONGGI_HOME"])
    with exclusive(project / "package1"):
        refusal = laptop.run("teleport", "--detach", "--allow-dirty", cwd=project, status=1)
    assert "Another teleport, sync or pull" in refusal.stderr


@pytest.mark.one_runtime
def test_teleporting_again_keeps_the_work_of_both_ends(laptop, tmp_path):
    project = make_repository(tmp_path / "again", {"a": "a\n", "b": "b\n", "src/c": "c\n"})
    first = laptop.teleport(project / "src")
    assert first["cwd"] == "/home/sandbox/again/src"
    workspace = first["workspace"]
    laptop.sh(workspace, "cd ~/again; echo there > b")
    (project / "src/c").unlink()
    commit(project, {"a": "here\n"})
    laptop.teleport(project, "--workspace", workspace)
    assert laptop.sh(workspace, "cd ~/again; cat a b; git status -s") == "here\nthere\n M b\n"

    commit(project, {"a": "later\n", "b": "here\n"})
    again = ("teleport", "--detach", "--workspace", workspace)
    assert "\n  b\n" in laptop.run(*again, cwd=project, status=1).stderr
    assert laptop.sh(workspace, "cd ~/again; cat a b") == "here\nthere\n"
