"""Which agent the bridge starts, and the program that speaks ACP for one that does not itself."""

import os
from collections.abc import Sequence
from pathlib import Path

from onggi.connection.ssh import Ssh
from onggi.conversations.helper import connect
from onggi.conversations.selection import Choice, Wish, choose
from onggi.errors import OnggiError, UsageError
from onggi.options import Option
from onggi.workspaces.teleport.delivery import Delivery
from onggi_common.agents.interface import Place

_DEFAULT = "kimchi"


def chosen(name: str | None, directory: Path, command: Sequence[str]) -> Choice | None:
    """With a command, a named agent only gives its install, settings and key."""
    choice = choose(Wish(name or (None if command else _DEFAULT), fresh=True), directory, command)
    if choice and not (command or _acp_command(choice)):
        raise UsageError(
            f"{choice.adapter.title} has no ACP mode; put a command for it ", Option.COMMAND
        )
    return choice


def install_translator(delivery: Delivery, choice: Choice) -> None:
    if not (dependencies := choice.adapter.acp_dependencies):
        return
    program, access = _acp_command(choice)[0], delivery.client.access(delivery.workspace.id)
    with Ssh(access, transfer=True) as ssh, connect(ssh) as remote:
        agent = [choice.adapter.name, None]
        reply = remote.ask("ready", agent=agent, program=program, dependencies=dependencies)
    if problem := reply.text("problem"):
        raise OnggiError(
            f"{choice.adapter.title} needs {program} to speak ACP, but {problem}\n"
            f"Add {dependencies[0]} to the template's `dependencies`, and make a new workspace."
        )


def _acp_command(choice: Choice) -> list[str]:
    return choice.adapter.acp_command(Place(Path.home(), choice.cwd, os.environ)) or []
