"""Starts the terminal session that follows a teleport, or picks a running one to join."""

import re

from onggi.api.client import Client
from onggi.api.models import Session
from onggi.ui.reporter import note
from onggi.workspaces import startup
from onggi.workspaces.teleport.delivery import Delivery
from onggi.workspaces.teleport.request import SessionOptions

_DEFAULT_NAME = "main"


def start_or_join(client: Client, delivery: Delivery, options: SessionOptions) -> Session:
    """The template's start-up comes first, and the sandbox holds the session's program back."""
    workspace, launch = delivery.workspace, delivery.launch
    session = delivery.running
    if not (session or options.name or launch.command or options.attaching):
        session = _earlier_shell(delivery)
    name = session.name if session else options.name or workspace.free_session_name(_DEFAULT_NAME)
    if not session and workspace.session(name):
        client.delete_session(workspace.id, name)
    startup.start(client, workspace, delivery.startup_directory, name, options.size)
    if not session:
        session = client.start_session(
            workspace.id,
            name,
            cwd=delivery.cwd,
            size=options.size,
            command=launch.command,
            agent=launch.agent,
            model_hosts=launch.model_hosts,
        )
    if delivery.new and not options.attaching and (sections := startup.sections_of(workspace)):
        waiters = f"{name} and `onggi exec` wait" if launch.command else "`onggi exec` waits"
        note(f"Starting the template's {', then '.join(sections)}; {waiters} for that.")
    return session


def _earlier_shell(delivery: Delivery) -> Session | None:
    """Nobody would see the new shell of a detached teleport, and such shells would pile up."""
    for each in delivery.workspace.sessions:
        ours = re.fullmatch(rf"{_DEFAULT_NAME}(-\d+)?", each.name)
        if (
            not each.startup
            and ours
            and (each.alive, each.agent, each.cwd) == (True, None, delivery.cwd)
        ):
            return each
    return None
