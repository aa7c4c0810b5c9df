"""An editor built on the official ACP SDK, which starts `onggi` as it would a local agent."""

import contextlib
from pathlib import Path

import acp
from acp import schema

from tests.support.repositories import make_repository

SCRIPTED = ("--", "python3", "agent.py")


def project_with_agent(path):
    agent = Path(__file__).with_name("acp_agent.py").read_text()
    return make_repository(path, {"agent.py": agent, "README.md": "hello\n"})


class Editor:
    """It offers its files and terminals, and says no to whatever is asked."""

    def __init__(self):
        self.updates, self.touched = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        outcome = {"outcome": "selected", "optionId": "no"}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})

    async def read_text_file(self, **request):
        self.touched.append(request)
        return schema.ReadTextFileResponse(content="private")

    async def create_terminal(self, **request):
        self.touched.append(request)
        return schema.CreateTerminalResponse(terminal_id="1")

    def said(self):
        chunks = (each for each in self.updates if each.session_update == "agent_message_chunk")
        return [each.content.text for each in chunks]

    async def begin(self, cwd, servers=()):
        reply = await self.agent.new_session(cwd=str(cwd), mcp_servers=list(servers))
        self.session = reply.session_id

    async def turn(self, *steps):
        """Gives the stop reason, and what the agent said."""
        self.updates.clear()
        prompt = [schema.TextContentBlock(type="text", text="\n".join(steps))]
        reply = await self.agent.prompt(session_id=self.session, prompt=prompt)
        return reply.stop_reason, self.said()


@contextlib.asynccontextmanager
async def editing(laptop, *arguments):
    editor = Editor()
    command = map(str, laptop.command([laptop.program, *arguments]))
    options = {"env": laptop.env, "transport_kwargs": {"stderr": None}}
    async with acp.spawn_agent_process(editor, *command, **options) as (agent, process):
        editor.agent, editor.process = agent, process
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        offer = schema.ClientCapabilities(fs=files, terminal=True)
        await agent.initialize(protocol_version=1, client_capabilities=offer)
        yield editor
