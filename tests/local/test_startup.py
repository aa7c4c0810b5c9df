"""A template's `install`, `services` and `setup`, when they are slow, fail or are interrupted."""

import contextlib
import json
from pathlib import Path

import pytest

import onggi
from tests.support.asking import answer
from tests.support.mocks import HttpMock
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

AGENT = """
[agents.scribe]
command = ["sh", "-c", 'echo "heard $1" | tee -a ~/ran', "scribe"]
conversations = "~/.scribe/{cwd}/{id}.jsonl"
resume = ["{id}"]
prompt = ["{prompt}"]
"""
SPINNER = "while :; do echo tick | tee -a ~/ticks; sleep 0.1; done"


def project_with(laptop, name, template):
    return make_repository(laptop.home / name, {"kimchi_workspace.yaml": json.dumps(template)})


@pytest.fixture
def tmux(laptop):
    with contextlib.closing(Tmux(laptop.env, 160, 50)) as tmux:
        yield tmux


@pytest.fixture
def client(laptop, monkeypatch):
    laptop.inhabit(monkeypatch)
    with onggi.Client() as client:
        yield client


def test_a_prompt_waits_through_a_late_answer_and_a_failure(laptop, network, tmux):
    laptop.state.mkdir(mode=0o700, exist_ok=True)
    (laptop.state / "config.toml").write_text(AGENT)
    with HttpMock(network, "packages.startup.test") as site:
        # At first it gives up on its connection, as a package manager with a short timeout would.
        fetch = f"curl -fsS {site.url}"
        template = {
            "install": [f"if mkdir ~/tried; then {fetch} & exit 28; fi; {fetch}"],
            "setup": ["echo first >> ~/ran", "cat ~/mended >> ~/ran"],
        }
        teleport = ["teleport", "--no-git-token", "--agent", "scribe", "--prompt", "it's $HOME"]
        project = project_with(laptop, "asked", template)
        tmux.start(laptop.command([laptop.program, *teleport], project))
        tmux.wait_for("onggi: the template's install failed with status 28")
        answer(tmux, "packages.startup.test:80")
        tmux.wait_for("hello from packages.startup.test")
    tmux.wait_for("mended: No such file")
    tmux.wait_until(lambda: "setup failed · Ctrl+B r retries" in tmux.lines()[0])
    assert "[1 main]" in tmux.lines()[0]

    tmux.press("C-b", "c")
    tmux.enter("echo second > ~/mended; echo mended-$((6 * 7))")
    tmux.wait_for("mended-42")
    tmux.press("C-b", "x", "y")
    tmux.wait_until(lambda: "shell" not in tmux.lines()[0])
    tmux.press("C-b", "r")
    # The tabs of `install` and `setup` do not keep the viewer open.
    tmux.wait_for("status=0")
    assert laptop.sh("asked", "cat ~/ran") == "first\nsecond\nheard it's $HOME\n"


def test_a_stop_repeats_install_but_not_setup_and_keeps_the_waiting_command(laptop, client):
    def hangs_once(step):
        return f"echo {step} >> ~/ran; mkdir ~/{step} 2>/dev/null || exit 0; exec sleep 600"

    template = {"install": [hangs_once("install")], "setup": [hangs_once("setup")]}
    command = ["sh", "-c", "echo command >> ~/ran"]
    arrival = laptop.teleport(project_with(laptop, "stopped", template), "--", *command)
    sandbox = client.open(arrival["workspace"])
    for step in ("install", "setup"):
        eventually(lambda step=step: step in [each.name for each in sandbox.files.list("..")])
        with pytest.raises(onggi.CommandTimeoutError, match="so nothing ran"):
            sandbox.exec("echo early >> ~/ran", timeout=0.1)
        sandbox.hibernate()
    said = laptop.run("exec", "stopped", "--", "cat", "../ran")
    assert said.stdout.split() == ["install", "install", "setup"]
    assert "setup was interrupted when the workspace stopped" in said.stderr
    assert "`onggi wake stopped` tries again" in said.stderr
    (*_, last) = client.runs.follow(sandbox.run("", command="echo run >> ~/ran"))
    assert last.data["reason"].startswith("the template's setup was interrupted")

    client.api.delete_session(sandbox.id, "setup")
    eventually(lambda: sandbox.info().session("main").exit_code == 0)
    sandbox.wake()
    assert sandbox.files.read("../ran").split() == [b"install", b"install", b"setup", b"command"]


def test_services_are_kept_running_and_hold_nothing_awake(laptop, client, tmux):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    template = {
        "env": {"PGHOST": "/tmp", "PGDATABASE": "postgres"},
        "install": [f"{programs}/initdb --no-sync --no-locale ~/pg"],
        "services": {
            "db": {
                "run": f"{programs}/postgres -D ~/pg -k /tmp 2>>~/pg.log",
                "ready": f"{programs}/pg_isready",
            },
            "main": {"run": f"setsid sleep 600 & echo $$ > ~/pid; {SPINNER}"},
        },
        "setup": [f"{programs}/psql -c 'create table jars as select 42'"],
    }
    workspace = laptop.teleport(project_with(laptop, "served", template))["workspace"]
    sandbox = client.open(workspace)

    def sh(script):
        return sandbox.exec(script, check=True).stdout.decode().strip()

    query, copies = f"{programs}/psql -tc 'table jars'", "pgrep -cx -f 'sleep 600'"
    assert sh(query) == "42"
    tabs = {each.name: each.startup for each in sandbox.info().sessions if each.alive}
    assert tabs == {"main": None, "db": "db", "main-2": "main"}
    eventually(lambda: not client.api.workspace_now(workspace).held_awake_by)

    spinner, worker = sh("cat ~/pid"), sh("pgrep -P 1 -f -- '-m onggi_worker [0-9]'")
    sh(f"kill {spinner} {worker}")
    eventually(lambda: sh("cat ~/pid") not in ("", spinner))
    sandbox.wake()
    assert sh(copies) == "1"

    client.api.delete_session(workspace, "main-2")
    assert sh(f"{copies} || true") == "0"
    tmux.start(laptop.command([laptop.program, "attach", workspace]))
    tmux.wait_for("[1 main]")
    tmux.press("C-d")

    # A client that stays connected must not keep the database from closing.
    sh(f"setsid {programs}/psql -c 'select pg_sleep(600)' &>/dev/null &")
    assert sandbox.hibernate().ended_processes == ["psql"]
    fork = sandbox.fork()
    assert fork.exec(f"{query}; {copies}", check=True).stdout.split() == [b"42", b"1"]
    assert [each.name for each in fork.info().sessions] == ["main", "db", "main-2"]
    # The sandbox that was booted to be packed started no service.
    log = fork.files.read("../pg.log").decode()
    assert (log.count("system is shut down"), log.count("ready to accept")) == (1, 2)
    fork.delete(purge=True)


def test_a_run_says_which_host_was_refused_and_asks_on_a_terminal(laptop, network, tmux):
    with HttpMock(network, "index.startup.test") as site:
        project = project_with(laptop, "ran", {"install": [f"curl -fsS {site.url} > ~/fetched"]})
        run = ["run", "--no-git-token", "--rm", "--", "cat", "../fetched"]
        said = laptop.run(*run, cwd=project, status=1).stderr
        assert "install failed with status 22 at `curl" in said
        assert "returned error: 403" in said
        allow = said.partition("To allow one: onggi ")[2].splitlines()[0].split()
        laptop.run(*allow)
        assert "hello from" in laptop.sh("ran", "cat ~/fetched")

        tmux.start(laptop.command([laptop.program, *run], project))
        tmux.wait_for("Allow index.startup.test:80 for this workspace?")
        tmux.enter("y")
        tmux.wait_for("status=0")
    assert "hello from index.startup.test" in tmux.text()
    assert "went to the trash" in tmux.text()


def test_the_sdk_names_a_service_that_crashes_and_leaves_what_setup_started(client):
    before = client.workspaces()
    with pytest.raises(onggi.CommandError, match="the service db exited with status 3") as caught:
        client.create(spec={"services": {"db": {"run": r"printf '\e[1mno data\n'; exit 3"}}})
    assert (caught.value.exit_code, caught.value.stdout) == (3, b"no data\n" * 3)
    assert {each.id for each in client.workspaces()} == {each.id for each in before}

    with client.create(spec={"setup": [f"{SPINNER} &"]}) as sandbox:
        eventually(lambda: sandbox.info().session("setup").exit_code == 0)
        ticks = len(sandbox.files.read("ticks"))
        eventually(lambda: len(sandbox.files.read("ticks")) > ticks + 10)
