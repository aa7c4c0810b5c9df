"""The bridge with agents that Onggi knows by name, and a controller that dies under it."""

import asyncio
import json
import os
import signal

import pytest
from acp import RequestError

from tests.support.acp_editor import SCRIPTED, editing, project_with_agent
from tests.support.waiting import eventually


def test_a_turn_ends_whole_although_the_controller_was_killed(laptop):
    project = project_with_agent(laptop.home / "jar")

    def break_the_link(editor):
        eventually(editor.said)
        # The bridge is held, so that the turn ends with nobody attached.
        editor.process.send_signal(signal.SIGSTOP)
        os.kill(json.loads((laptop.state / "controller.json").read_text())["pid"], signal.SIGKILL)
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
