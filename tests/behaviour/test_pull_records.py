"""Which workspace and directory `pull` means, through the CLI. tests/cli has the finer cases."""

import json

import pytest

from tests.support.repositories import git, make_repository, write_files

pytestmark = pytest.mark.one_runtime

COMMIT = "git -c user.name=A -c user.email=a@a.test commit -q"


def test_a_moved_project_and_a_second_clone_each_pull_and_send(laptop):
    project = make_repository(laptop.home / "jar", {"a.txt": "a\n"})
    arrival = laptop.teleport(project)
    workspace, name = arrival["workspace"], arrival["name"]
    laptop.sh(workspace, f"echo 1 >>a.txt && {COMMIT} -am One")
    moved, clone = project.rename(laptop.home / "moved"), laptop.home / "clone"
    git(laptop.home, "clone", "-q", str(moved), str(clone))

    assert f"Pulling {name} into {clone}" in laptop.run("pull", name, cwd=clone).stderr
    assert [(each / "a.txt").read_text() for each in (moved, clone)] == ["a\n", "a\n1\n"]
    assert laptop.json("pull", cwd=moved)["updated"] == ["a.txt"]

    write_files(moved, {"moved.txt": ""})
    again = laptop.teleport(moved, "main", "--workspace", name, "--allow-dirty")
    assert again["cwd"] == arrival["cwd"]
    write_files(clone, {"clone.txt": ""})
    command = ("--", "sh", "-c", "cat moved.txt clone.txt >both.txt")
    laptop.run("run", "Join", "--workspace", name, "--allow-dirty", *command, cwd=clone)
    assert sorted(laptop.json("pull", cwd=clone)["created"]) == ["both.txt", "moved.txt"]

    other = make_repository(laptop.home / "other", {"b.txt": "b\n"})
    assert str(moved) in laptop.run("pull", name, cwd=other, status=2).stderr


def test_a_pull_names_the_other_workspaces_and_an_undo_needs_none(laptop):
    project = make_repository(laptop.home / "pot", {"a.txt": "a\n"})
    first = laptop.teleport(project)
    laptop.sh(
        first["workspace"], f"git switch -qc side && touch new && git add new && {COMMIT} -m N"
    )
    run = laptop.run("run", "Nothing", "--json", "--", "true", cwd=project)
    second = json.loads(run.stdout)["workspace"]
    said = laptop.run("pull", cwd=project).stderr
    assert f"Pulling {laptop.workspaces()[second]['name']} into" in said
    assert f"  {first['name']}: 1 commit on side" in said

    laptop.run("delete", second, "--yes")
    laptop.run("run", "Nothing", "--rm", "--", "true", cwd=project)
    assert laptop.json("pull", cwd=project)["created"] == ["new"]
    assert "not from" in laptop.run("pull", "--undo", "elsewhere", cwd=project, status=2).stderr
    laptop.run("delete", first["workspace"], "--yes", "--purge")
    undone = laptop.run("pull", "--undo", cwd=project)
    assert "refs/onggi/kept/undone-1/heads/side" in undone.stdout
    assert f"Took back the pull from {first['name']}" in undone.stderr
    assert git(project, "branch") == "* main\n"
    laptop.run("pull", "--redo", first["name"], cwd=project)
    assert git(project, "status", "--short", "--branch") == "## side\n"
