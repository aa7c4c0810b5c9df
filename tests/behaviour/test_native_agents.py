"""The real Codex and Claude Code run shell commands in a sandbox, with default settings."""

import json
import subprocess

import pytest

from tests.support import authority, native_agents
from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository, write_files
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # The first use installs the agents.


class Model(native_agents.NumberingModel, HttpsMock):
    pass


class Scene:
    def __init__(self, laptop, model, name):
        self.laptop, self.model, self.name = laptop, model, name
        self.root = make_repository(laptop.home / name)
        self.ref = laptop.teleport(self.root)["workspace"]
        native_agents.send_to(laptop, self.ref, name)
        write_files(laptop.home, native_agents.user_settings(model.url))
        self.agent = ("--workspace", self.ref, "--agent", name, "--yes")

    def run(self, script, status=0):
        self.model.scripts.append(script)
        return self.laptop.json("run", *self.agent, "Go on.", cwd=self.root, status=status)

    def open_tab(self, script, request):
        self.model.scripts.append(script)
        self.laptop.teleport(self.root, *self.agent, "--prompt", "Go on.", "tab")
        terminal = Tmux(self.laptop.env, rows=50)
        request.addfinalizer(terminal.close)
        terminal.start(self.laptop.command([self.laptop.program, "attach", self.ref, "tab"]))
        return terminal

    def read(self, name):
        return self.laptop.sh(self.ref, f"cat {name} || true")

    def at_home(self, *arguments):
        argv = [native_agents.installed(self.name) / self.name, *arguments]
        env = self.laptop.env | {"SSL_CERT_FILE": str(authority.write(self.laptop.home)[0])}
        done = subprocess.run(
            self.laptop.command(argv, self.root), env=env, input=b"", capture_output=True
        )
        assert done.returncode == 0, done


@pytest.fixture
def model(laptop, network):
    with Model(network, "model.native.test", directory=laptop.home, trusted=True) as model:
        yield model


def test_codex_runs_commands_keeps_asking_and_comes_home_to_its_own_sandbox(laptop, model, request):
    it = Scene(laptop, model, "codex")
    it.at_home("exec", "--sandbox=workspace-write", "Begin.")
    settings = (laptop.home / ".codex/config.toml").read_bytes()

    done = it.run("awk 'BEGIN { print 6 * 7 }' > answer")

    assert (done["status"], it.read("answer")) == ("complete", "42\n")
    assert "+42" in laptop.run("runs", "diff", done["run"]).stdout
    assert "Begin." in model.turns[-1]

    refused = it.run("rm -rf answer", status=1)

    assert (refused["status"], it.read("answer")) == ("failed", "42\n")
    assert "every command" in refused["reason"]
    assert "--yolo" in laptop.run("runs", "logs", refused["run"]).stdout

    model.scripts.append("echo typed > typed")
    laptop.sh(it.ref, "codex exec Hello")
    assert it.read("typed") == "typed\n"

    next_answer = f"Answer {len(model.turns) + 1}."
    terminal = it.open_tab("echo in a tab > tab", request)
    terminal.wait_for(next_answer)
    assert it.read("tab") == "in a tab\n"

    said = laptop.run("pull", it.ref, cwd=it.root).stderr
    assert "codex resume" in said
    assert "--sandbox" not in said
    assert (laptop.home / ".codex/config.toml").read_bytes() == settings
    it.at_home("exec", "resume", done["conversation"], "And now?")
    (rollout,) = (laptop.home / ".codex/sessions").rglob(f"*{done['conversation']}.jsonl")
    entries = map(json.loads, rollout.read_text().splitlines())
    policies = {
        e["payload"]["sandbox_policy"]["type"] for e in entries if e["type"] == "turn_context"
    }
    assert policies <= {"workspace-write", "read-only"}
    assert "print 6 * 7" in model.turns[-1]


@pytest.mark.one_runtime
def test_claude_code_runs_commands_under_the_users_own_rules(laptop, model, request):
    it = Scene(laptop, model, "claude")
    settings = laptop.home / ".claude/settings.json"
    rules = {"permissions": {"ask": ["Bash(uname:*)"]}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | rules))

    done = it.run("awk 'BEGIN { print 6 * 7 }' > answer")

    assert (done["status"], it.read("answer")) == ("complete", "42\n")

    refused = it.run("uname > asked", status=1)

    assert (refused["status"], it.read("asked")) == ("failed", "")
    assert "every command" in refused["reason"]

    terminal = it.open_tab("uname > asked", request)
    terminal.wait_for("Do you want to proceed?")
    terminal.wait_until(lambda: terminal.press("Enter") or it.read("asked"))
    assert eventually(lambda: it.read("asked")) == "Linux\n"
