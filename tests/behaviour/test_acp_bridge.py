"""`onggi acp` between the official SDK and a scripted agent in a sandbox."""

import asyncio
import json

import pytest
from acp import RequestError, schema

from tests.support.acp_editor import SCRIPTED, editing, project_with_agent

THERE = "/home/sandbox/jar"


def test_an_editor_and_then_hermes_work_in_one_workspace(laptop):
    project = project_with_agent(laptop.home / "jar")

    async def as_an_editor():
        async with editing(laptop, "acp", *SCRIPTED) as editor:
            with pytest.raises(RequestError, match="not the absolute path of a directory"):
                await editor.begin(project / "missing")
            key = schema.EnvVariable(name="KEY", value="private")
            server = schema.McpServerStdio(name="db", command="db", args=[], env=[key])
            await editor.begin(project, [server])

            steps = (f"fs {project}/README.md", "terminal", "permission", "write made.txt there")
            reason, said = await editor.turn("facts", *steps, f"tool {THERE}/made.txt")
            facts = json.loads(said[0])
            assert (reason, facts["cwd"], facts["mcpServers"]) == ("end_turn", THERE, [])
            assert "true" not in json.dumps(facts["capabilities"])
            assert said[1:4] == ["fs: refused", "terminal: refused", "permission: no"]
            assert editor.touched == []
            assert editor.updates[-2].locations[0].path == f"{project}/made.txt"
            assert "`onggi pull jar`" in said[-1]

            with pytest.raises(RequestError, match="told to die"):
                await editor.turn("die")
            (project / "mine.txt").write_text("here")
            assert await editor.turn("wait mine.txt") == ("end_turn", ["waiting"])
            return editor.session

    async def as_hermes(earlier):
        async with editing(laptop, "--mode", "acp", "--yolo", *SCRIPTED) as editor:
            await editor.agent.load_session(cwd=str(project), session_id=earlier, mcp_servers=[])
            await editor.begin(project)
            assert "wrote made.txt" in editor.said()
            _, said = await editor.turn("wait made.txt", "permission", "facts")
            assert said[:2] == ["waiting", "permission: yes"]

            (project / "made.txt").write_text("mine")
            with pytest.raises(RequestError, match=r"(?s)made\.txt.*onggi pull"):
                await editor.turn("hello")
            (project / "made.txt").unlink()
            editor.process.terminate()
            assert await editor.process.wait() == 0
            return json.loads(said[2])["pid"]

    pid = asyncio.run(as_hermes(asyncio.run(as_an_editor())))
    (workspace,) = laptop.workspaces()
    laptop.sh(workspace, f"while kill -0 {pid} 2>/dev/null; do sleep 0.05; done")
    assert not (project / "made.txt").exists()
    laptop.run("pull", "jar", cwd=project)
    assert [(project / name).read_text() for name in ("made.txt", "mine.txt")] == ["there", "here"]
