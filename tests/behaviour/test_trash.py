"""Deleting is recoverable, on real sandboxes. tests/local/test_trash.py has the finer cases."""

from datetime import datetime, timedelta

import pytest

from tests.support.repositories import git, make_repository

WORK = (
    "echo there >>a.txt; git commit -qam There; echo edit >new.txt; "
    "mkdir results; echo weights >results/model.ckpt; echo plan >~/PLAN.md"
)


@pytest.mark.one_runtime
def test_a_deleted_workspace_comes_back_whole_and_is_pulled_though_its_name_was_taken(laptop):
    project = make_repository(laptop.home / "jar", {"a.txt": "a\n", ".gitignore": "results/\n"})
    first = laptop.teleport(project)["workspace"]
    laptop.run("secret", "set", "TOKEN", "--host", "a.test", "--workspace", first, input="made-up")
    laptop.sh(first, WORK)

    said = laptop.run("delete", "jar", "--yes").stderr
    assert "1 commit on main" in said
    assert "onggi pull" not in said
    assert f"onggi restore {first[:8]}" in said
    [row] = laptop.json("trash")
    assert (list(row), row["id"]) == (["id", "name", "deleted_at", "purge_at"], first)
    deleted_at, purge_at = (datetime.fromisoformat(row[key]) for key in ("deleted_at", "purge_at"))
    assert purge_at - deleted_at == timedelta(days=7)
    assert (laptop.workspaces(), laptop.json("secret", "list")) == ({}, [])
    advice = f"jar is in the trash; `onggi restore {first[:8]}`"
    for command in (["exec", first, "--", "true"], ["pull", "jar"], ["pull"]):
        assert advice in laptop.run(*command, cwd=project, status=None).stderr

    second = laptop.teleport(project)
    assert second["name"] == "jar"
    assert "as jar-2" in laptop.run("restore", "jar").stderr
    look = "cat results/model.ckpt ~/PLAN.md; echo ${TOKEN:-none}"
    assert laptop.sh(first, look) == "weights\nplan\nnone\n"
    laptop.run("pull", first, cwd=project)
    assert git(project, "log", "-1", "--format=%s") == "There\n"
    assert git(project, "status", "--short") == "?? new.txt\n"

    laptop.run("delete", first, "--yes")
    said = laptop.run("delete", first, second["workspace"], "--purge", "--yes").stderr
    assert "jar-2 was not checked for work that has not been pulled" in said
    assert (laptop.workspaces(), laptop.json("trash")) == ({}, [])
    assert "nothing in the trash" in laptop.run("restore", first, status=1).stderr
