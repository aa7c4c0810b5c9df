"""`pull` against a real sandbox. tests/cli/transfer/pull/ has the finer cases."""

import json

import pytest

from tests.support.repositories import git, make_repository, write_files


@pytest.mark.one_runtime
def test_work_comes_home_merges_and_can_be_undone(laptop):
    files = {"a.txt": "1\n2\n3\n4\n5\n", "b.txt": "b\n"}
    project = make_repository(laptop.home / "project", files)
    workspace = laptop.teleport(project)["workspace"]
    laptop.sh(
        workspace,
        "sed -i s/5/theirs/ a.txt && git -c user.name=A -c user.email=a@a.test commit -qam Work"
        " && echo new >new.txt && git add new.txt && echo theirs >b.txt"
        " && echo 'raise SystemExit(3)' >~/json.py",  # The helper starts in the home.
    )
    write_files(project, {"a.txt": "mine\n2\n3\n4\n5\n", "b.txt": "mine\n"})
    refusal = laptop.run("delete", workspace, status=2).stderr
    assert "1 commit on main" in refusal
    assert "new.txt" in refusal

    report = json.loads(laptop.run("pull", "--json", cwd=project, status=1).stdout)
    assert (report["merged"], list(report["conflicts"])) == (["a.txt"], ["b.txt"])
    assert (project / "a.txt").read_text() == "mine\n2\n3\n4\ntheirs\n"
    assert git(project, "log", "-1", "--format=%s") == "Work\n"

    laptop.sh(workspace, "rm ~/json.py")
    laptop.run("pull", "--undo", cwd=project)
    assert git(project, "status", "--short") == " M a.txt\n M b.txt\n"
    write_files(project, {"b.txt": "b\n"})
    laptop.run("pull", cwd=project)
    assert git(project, "status", "--short") == " M a.txt\n M b.txt\nA  new.txt\n"
    assert laptop.run("pull", cwd=project).stdout == "Already up to date.\n"

    laptop.sh(workspace, "echo late >late.txt")
    second = laptop.run("teleport", "--allow-dirty", "--detach", cwd=project).stderr
    assert "neither pulled nor pushed:\n  late.txt\n" in second
    laptop.sh(workspace, "echo broken >.git/HEAD")
    assert "was not checked" in laptop.run("delete", workspace, "--yes").stderr
