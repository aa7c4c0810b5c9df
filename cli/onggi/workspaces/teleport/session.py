"""Starts the terminal session that follows a teleport, or picks a running one to join."""

import re

from onggi.api.client import Client
from onggi.api.models import Session
from onggi.workspaces import setup
from onggi.workspaces.teleport.delivery import Delivery
from onggi.workspaces.teleport.request import SessionOptions

_DEFAULT_NAME = "main"


def start_or_join(client: Client, delivery: Delivery, options: SessionOptions) -> Session:
    """In a new workspace, the template's `setup` starts beside the session."""
    workspace, launch = delivery.workspace, delivery.launch
    session = delivery.running
    if not (session or options.name or launch.command or options.attaching):
        session = _earlier_shell(delivery)
    if not session:
        name = options.name or workspace.free_session_name(_DEFAULT_NAME)
        if workspace.session(name):
            client.delete_session(workspace.id, name)
        session = client.start_session(
            workspace.id,
            name,
            cwd=delivery.cwd,
            size=options.size,
            command=launch.command,
            agent=launch.agent,
            model_hosts=launch.model_hosts,
        )
    if delivery.new:
        setup.start(client, workspace, delivery.plan.setup_directory, session.name, options.size)
    return session


def _earlier_shell(delivery: Delivery) -> Session | None:
    """Nobody would see the new shell of a detached teleport, and such shells would pile up."""
    for each in delivery.workspace.sessions:
        ours = re.fullmatch(rf"{_DEFAULT_NAME}(-\d+)?", each.name)
        if ours and (each.alive, each.agent, each.cwd) == (True, None, delivery.cwd):
            return each
    return None
