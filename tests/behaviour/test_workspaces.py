"""Listing, naming and deleting workspaces."""

import re

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.one_runtime


def test_the_listing_shows_each_session_and_how_it_ended(laptop, tmp_path):
    project = make_repository(tmp_path / "[bold]listed")
    workspace = laptop.teleport(project, "lives")["workspace"]
    laptop.teleport(project, "ends", "--workspace", workspace, "--", "sh", "-c", "exit 3")
    eventually(lambda: not laptop.workspaces()[workspace]["sessions"][1]["alive"])
    (row,) = [
        line for line in laptop.run("remote-sessions").stdout.splitlines() if "listed" in line
    ]
    cells = re.split(r" {2,}", row)  # a note follows, once the server has asked about activity
    assert cells[:3] == [workspace[:8], "[bold]listed", "ready"]
    assert cells[4] == "lives, ends (exit 3)"


def test_a_reference_is_an_id_a_prefix_or_a_name_and_never_ambiguous(laptop, tmp_path):
    project = make_repository(tmp_path / "named")
    first, second = (laptop.teleport(project)["workspace"] for _ in range(2))
    laptop.run("rename", first[:8], "Größe")
    assert laptop.workspaces()[first]["name"] == "Größe"
    assert "another workspace" in laptop.run("rename", "NAMED-2", "Größe").stderr
    refusal = laptop.run("delete", "Größe", "--yes", status=2).stderr
    assert first in refusal
    assert second in refusal
    assert "remote-sessions" in laptop.run("rename", "absent", "x", status=1).stderr
    laptop.run("rename", first, "\x1b[2J", status=2)


def test_a_directory_remembers_its_workspace_until_that_is_deleted(laptop, tmp_path):
    project = make_repository(tmp_path / "remembered", {"deep/file": ""})
    workspace = laptop.teleport(project)["workspace"]
    assert laptop.json("egress", "log", cwd=project / "deep") == []
    assert "--yes" in laptop.run("delete", workspace, status=2).stderr
    assert workspace in laptop.workspaces()
    laptop.run("delete", workspace, "--yes")
    assert workspace not in laptop.workspaces()
    assert "onggi teleport" in laptop.run("egress", "log", cwd=project, status=2).stderr
