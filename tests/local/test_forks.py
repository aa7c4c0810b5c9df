"""The commands for hibernation, snapshots and forks, as they look from a laptop."""

import contextlib
import json
import shlex
import stat
import uuid

import pytest

from tests.support.controllers import controller_url, new_key
from tests.support.laptop import embedded_laptop
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

CONVERSATION = str(uuid.UUID(int=1))


def say(laptop, workspace, text):
    """Adds a turn to a Pi conversation in the workspace."""
    folder = "~/.pi/agent/sessions/--home-sandbox-jar--"
    file = f"{folder}/2026-01-01T00-00-00-000Z_{CONVERSATION}.jsonl"
    header = {"type": "session", "version": 3, "id": CONVERSATION, "cwd": "/home/sandbox/jar"}
    turn = {"type": "message", "id": text, "message": {"role": "user", "content": text}}
    header, turn = (shlex.quote(json.dumps(each)) for each in (header, turn))
    start = f"mkdir -p {folder}; test -e {file} || echo {header} >{file}"
    laptop.sh(workspace, f"{start}; echo {turn} >>{file}; echo {text} >>{text[0]}.txt")


def conversations(laptop):
    files = (laptop.home / ".pi").rglob("*.jsonl")
    logs = ([*map(json.loads, each.read_text().splitlines())] for each in files)
    return sorted([each["id"] for each in log if each["type"] == "message"] for log in logs)


def test_a_fork_and_its_original_both_come_home(laptop):
    project = make_repository(laptop.home / "jar", {"a.txt": "a\n"})
    original = laptop.teleport(project)["workspace"]
    say(laptop, original, "shared")
    fork = laptop.json("fork", "jar")["workspace"]
    say(laptop, original, "original")
    say(laptop, fork, "second")

    for workspace in (original, fork, original, fork):
        laptop.run("pull", workspace, cwd=project)

    files = {each.name: each.read_text() for each in project.glob("*.txt*")}
    assert files == {"a.txt": "a\n", "o.txt": "original\n", "s.txt": "shared\nsecond\n"}
    assert conversations(laptop) == [["shared", "original"], ["shared", "second"]]
    assert "neither pulled" not in laptop.run("delete", original, "--yes").stderr
    laptop.teleport(project, "--workspace", "jar-fork", "--allow-dirty", "--", "sleep", "600")
    assert laptop.sh(fork, "cat o.txt") == "original\n"

    laptop.sh(fork, "(while :; do :; done) </dev/null >/dev/null 2>&1 &")
    eventually(lambda: laptop.workspaces()[fork]["held_awake_by"])
    assert "held awake by" in laptop.run("remote-sessions").stdout
    with contextlib.closing(Tmux(laptop.env, 200, 24)) as tmux:
        tmux.start(laptop.command([laptop.program, "hibernate", fork]))
        tmux.wait_for("[y/N]")
        tmux.enter("n")
        tmux.wait_for("was left running")
    assert "is busy with" in laptop.run("hibernate", fork, "--archive").stderr
    assert "was not checked" in laptop.run("delete", fork, status=2).stderr
    assert "archived" in laptop.run("remote-sessions").stdout
    assert laptop.json("wake", fork)["status"] == "ready"
    laptop.run("delete", fork, "--yes")


@pytest.fixture
def elsewhere(laptop, tmp_path):
    """Another server, whose key this laptop has saved."""
    with contextlib.closing(embedded_laptop(tmp_path / "elsewhere", laptop.network)) as server:
        url = controller_url(server)
        env = {"ONGGI_ENDPOINT": url, "ONGGI_API_KEY": new_key(server, "visitor")["key"]}
        assert "no saved key" in laptop.run("fork", "any", "--to", url, status=2).stderr
        laptop.run("login", url, env=env)
        laptop.run("login", "embedded")
        yield env


def test_a_snapshot_outlives_its_workspace_and_crosses_servers(laptop, elsewhere):
    project = make_repository(laptop.home / "pot", {"a.txt": "a\n"})
    original = laptop.teleport(project)["workspace"]
    laptop.sh(original, "echo kept >>a.txt")
    snapshot = laptop.json("snapshot", "pot", "--name", "pot")["snapshot"]
    refusal = laptop.run("fork", "pot", status=2).stderr
    assert snapshot in refusal
    assert original in refusal
    laptop.sh(original, "echo too late >a.txt")
    laptop.run("delete", original, "--yes")

    away = laptop.json("fork", "pot", "--to", elsewhere["ONGGI_ENDPOINT"])["workspace"]
    assert laptop.json("snapshots", env=elsewhere) == []
    laptop.sh(away, "echo away >>a.txt", env=elsewhere)
    back = laptop.json("fork", away, "--to", "embedded", env=elsewhere)["workspace"]
    laptop.run("pull", back, cwd=project)
    assert (project / "a.txt").read_text() == "a\nkept\naway\n"
    assert [each["id"] for each in laptop.json("snapshots")] == [snapshot]

    file = laptop.home / "pot.snapshot"
    laptop.run("snapshots", "export", "pot", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "exists" in laptop.run("snapshots", "export", "pot", file, status=2).stderr
    laptop.run("snapshots", "delete", "pot", status=2)
    laptop.run("snapshots", "delete", "pot", "--yes")
    laptop.run("snapshots", "import", file, "--name", "a/b?")
    file.write_bytes(file.read_bytes()[:-20])
    laptop.run("snapshots", "import", file, status=2)
    assert [each["name"] for each in laptop.json("snapshots")] == ["a/b?"]
    imported = laptop.json("fork", "a/b?", "--detach")["workspace"]
    assert laptop.sh(imported, "cat a.txt") == "a\nkept\n"
