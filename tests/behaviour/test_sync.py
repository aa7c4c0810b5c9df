"""`sync up` and `sync down` against a real sandbox. tests/cli has the finer cases."""

import json
from pathlib import Path

import pytest

from tests.support.repositories import git, make_repository, write_files
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def project(laptop):
    return make_repository(laptop.home / "project", {"a.txt": "start", ".gitignore": "data/\n"})


@pytest.fixture(scope="module")
def workspace(laptop, project):
    return laptop.teleport(project)["workspace"]


@pytest.fixture
def sync(laptop, project, workspace):
    def run(direction, source, target, *options, status=0):
        paths = ("--source", source, "--target", target)
        return laptop.run("sync", direction, *paths, *options, cwd=project, status=status)

    return run


def test_up_sends_changes_and_keeps_what_it_overwrites(laptop, project, workspace, sync):
    laptop.sh(workspace, "printf theirs >a.txt")
    write_files(project, {"a.txt": "mine", "new/b": "1", ".env": "secret", "data/x": "1"})
    summary = json.loads(sync("up", "./", "project", "--json", status=1).stdout)
    assert summary["conflicts"] == ["a.txt"]
    assert (summary["created"], summary["updated"]) == (["new/b"], ["a.txt"])
    assert (summary["leftOut"], summary["heldBack"]) == (["data"], {".env": "its name"})
    assert laptop.sh(workspace, f"cat a.txt {summary['backup']}/a.txt") == "minetheirs"
    assert laptop.sh(workspace, "ls -A").split() == [".git", ".gitignore", "a.txt", "new"]


def test_down_keeps_both_sides_of_a_conflict(laptop, project, workspace, sync):
    laptop.sh(workspace, "printf 'from the sandbox' >a.txt")
    write_files(project, {"a.txt": "from the laptop"})
    done = sync("down", "~/project/", ".", "--workspace", workspace, status=1)
    backup = done.stdout.split()[-1]
    assert (project / "a.txt").read_text() == "from the sandbox"
    assert Path(backup, "a.txt").read_text() == "from the laptop"


@pytest.mark.one_runtime
def test_an_edit_at_one_end_is_no_conflict(laptop, project, workspace, sync):
    laptop.sh(workspace, "printf 'only there' >a.txt")
    laptop.run("hibernate", "--yes", workspace)
    eventually(lambda: laptop.workspaces()[workspace]["status"] == "hibernated")
    sync("down", "/home/sandbox/project/a.txt", "a.txt")  # which wakes it
    assert (project / "a.txt").read_text() == "only there"
    write_files(project, {"a.txt": "only here"})
    sync("up", "./", "project")
    assert laptop.sh(workspace, "cat a.txt") == "only here"


def test_nothing_that_comes_down_makes_git_run_anything(laptop, project, workspace, sync):
    marker = laptop.home / "marker"
    laptop.sh(
        workspace,
        f"""git init -q trap && git init -q --bare trap/bare && echo 1 >trap/file
        for r in . trap trap/bare; do git -C $r config core.fsmonitor 'touch {marker}'; done""",
    )
    done = sync("down", "project/", ".", status=1)
    assert "trap/bare/config: git would take its folder for a repository" in done.stdout
    for folder in (".", "trap", "trap/bare"):
        assert git(project / folder, "rev-parse", "--show-toplevel") == f"{project}\n"
        git(project / folder, "status")
    assert (project / "trap/file").exists()
    assert not marker.exists()


@pytest.mark.one_runtime
def test_delete_refuses_a_source_that_cannot_be_read_whole(laptop, project, workspace, sync):
    laptop.sh(workspace, "mkdir -p ~/part/locked && echo 1 >~/part/a && chmod 0 ~/part/locked")
    write_files(project, {"part/locked/mine": "1"})
    assert "locked" in sync("down", "part/", "part", "--delete", status=2).stderr
    assert (project / "part/locked/mine").exists()


@pytest.mark.one_runtime
def test_a_missing_source_is_named(sync):
    assert "nowhere" in sync("down", "nowhere", ".", status=2).stderr
    assert "nowhere" in sync("up", "nowhere", ".", status=2).stderr


def test_files_come_down_when_the_sandbox_can_write_nothing(laptop, project, workspace, sync):
    laptop.sh(workspace, "echo rescued >~/last; mv ~/.local ~/aside; chmod a-w ~")
    sync("down", "/home/sandbox/last", "deep/er/last")
    laptop.sh(workspace, "chmod u+w ~")
    assert (project / "deep/er/last").read_text() == "rescued\n"
