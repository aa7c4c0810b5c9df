"""Chooses the agent that the ACP bridge starts, and installs its translator if it needs one."""

import os
from collections.abc import Sequence
from pathlib import Path

from onggi.api.client import Client
from onggi.connection.ssh import Ssh
from onggi.conversations.helper import AgentHelper
from onggi.conversations.selection import AgentOptions, SelectedAgent, select_agent
from onggi.errors import OnggiError, UsageError
from onggi.options import Option
from onggi_common.agents.interface import Place

_DEFAULT = "kimchi"


def chosen(name: str | None, directory: Path, command: Sequence[str]) -> SelectedAgent | None:
    """Selects the agent.

    If a command is given, the agent only supplies its install, settings and key.
    """
    agent = select_agent(
        AgentOptions(name or (None if command else _DEFAULT), fresh=True), directory, command
    )
    if agent and not (command or _acp_command(agent)):
        raise UsageError(
            f"{agent.adapter.title} has no ACP mode; put a command for it ", Option.COMMAND
        )
    return agent


def install_translator(client: Client, workspace_id: str, agent: SelectedAgent) -> None:
    if not (dependencies := agent.adapter.acp_dependencies):
        return
    program, access = _acp_command(agent)[0], client.access(workspace_id)
    with Ssh(access, transfer=True) as ssh, AgentHelper(ssh) as helper:
        named = [agent.adapter.name, None]
        reply = helper.ask("ready", agent=named, program=program, dependencies=dependencies)
    if problem := reply.text("problem"):
        raise OnggiError(
            f"{agent.adapter.title} needs {program} to speak ACP, but {problem}\n"
            f"Add {dependencies[0]} to the template's `dependencies`, and make a new workspace."
        )


def _acp_command(agent: SelectedAgent) -> list[str]:
    return agent.adapter.acp_command(Place(Path.home(), agent.cwd, os.environ)) or []
