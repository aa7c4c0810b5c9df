"""The bridge with agents that Onggi knows by name, and a controller that dies under it."""

import asyncio
import json
import signal
import subprocess
from pathlib import Path

import pytest
from acp import RequestError

from tests.support import acp_agent, pi
from tests.support.acp_editor import SCRIPTED, editing, project_with_agent
from tests.support.controllers import kill_controller
from tests.support.mirror import Mirror
from tests.support.waiting import eventually


def test_a_turn_ends_whole_although_the_controller_was_killed(laptop):
    project = project_with_agent(laptop.home / "jar")

    def break_the_link(editor):
        eventually(editor.said)
        # The bridge is held, so that the turn ends with nobody attached.
        editor.process.send_signal(signal.SIGSTOP)
        kill_controller(laptop)
        try:
            laptop.sh("jar", "touch go; until [ -e over ]; do sleep 0.05; done")
        finally:
            editor.process.send_signal(signal.SIGCONT)

    async def edit():
        async with editing(laptop, "acp", *SCRIPTED) as editor:
            await editor.begin(project)
            turn = editor.turn("wait go", "write over now", "stop max_tokens")
            (reason, said), _ = await asyncio.gather(
                turn, asyncio.to_thread(break_the_link, editor)
            )
            assert (reason, said[:2]) == ("max_tokens", ["waiting", "wrote over"])
            assert await editor.turn("again") == ("end_turn", ["heard: again"])

    asyncio.run(edit())


def test_a_named_agent_starts_in_its_acp_mode_or_the_error_says_what_it_lacks(laptop):
    project = project_with_agent(laptop.home / "crock")
    laptop.teleport(project, "--", "true")
    stand_in = '#!/bin/sh\n[ "$1" = --version ] || exec python3 agent.py "$@"\n'
    script = "mkdir -p ~/.local/bin; cd ~/.local/bin; tee kimchi > pi; chmod +x kimchi pi"
    laptop.sh("crock", script, input=stand_in)

    async def facts(*arguments):
        async with editing(laptop, *arguments) as editor:
            await editor.begin(project)
            return json.loads((await editor.turn("facts"))[1][0])

    assert asyncio.run(facts("--mode", "acp"))["argv"] == ["--mode", "acp"]
    with pytest.raises(RequestError, match="Pi needs pi-acp to speak ACP"):
        asyncio.run(facts("acp", "--agent", "pi"))


def test_a_new_workspace_gets_its_agents_translator_with_no_egress_policy(laptop, network):
    project = project_with_agent(laptop.home / "ewer")

    async def turn():
        async with editing(laptop, "acp", "--agent", "pi") as editor:
            await editor.begin(project)
            return await editor.turn("hello")

    with Mirror(network) as mirror:
        scripts = {pi.PACKAGE: ("pi", "echo 0.0.1"), "pi-acp": ("pi-acp", "exec python3 agent.py")}
        for name, (program, script) in scripts.items():
            manifest = {"name": name, "version": "0.0.1", "bin": {program: "cli.js"}}
            mirror.publish(manifest, {"cli.js": f"#!/bin/sh\n{script}\n"})
        assert asyncio.run(turn()) == ("end_turn", ["heard: hello"])
    again = laptop.run(
        "teleport", "--workspace", "ewer", "--allow-dirty", "--", "true", cwd=project
    )
    assert "has changed" not in again.stderr


def test_a_first_start_that_is_cut_short_is_carried_on_and_its_setup_runs_once(laptop):
    project = project_with_agent(laptop.home / "urn")
    (project / "kimchi_workspace.yaml").write_text("setup:\n  - echo once >> ../set-up\n")

    def urns():
        return [id for id, each in laptop.workspaces().items() if each["name"].startswith("urn")]

    request = {"id": 0, "method": "session/new", "params": {"cwd": str(project)}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = laptop.command([laptop.program, "acp", *SCRIPTED])
    with subprocess.Popen(command, env=laptop.env, text=True, **pipes) as bridge:
        print(json.dumps(request), file=bridge.stdin, flush=True)
        assert any("Starting workspace" in line for line in bridge.stderr)
        bridge.terminate()
        assert bridge.wait() == 0
    (begun,) = urns()

    async def edit():
        async with editing(laptop, "acp", *SCRIPTED) as editor:
            await editor.begin(project)
            return await editor.turn("hello")

    assert asyncio.run(edit()) == ("end_turn", ["heard: hello"])
    assert urns() == [begun]
    assert laptop.sh(begun, "cat ~/set-up") == "once\n"


def test_a_folder_does_not_take_over_the_workspace_of_the_one_above(laptop):
    (inner := laptop.home / "shelf/pot").mkdir(parents=True)
    (inner / "agent.py").write_text(Path(acp_agent.__file__).read_text())
    shelf = laptop.teleport(inner.parent, "--", "true")["workspace"]

    async def edit():
        async with editing(laptop, "acp", *SCRIPTED) as editor:
            await editor.begin(inner)

    asyncio.run(edit())
    assert laptop.sh(shelf, "pwd; test ! -e ~/pot") == "/home/sandbox/shelf\n"
