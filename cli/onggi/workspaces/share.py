"""Tells an owner what a teammate gains when a workspace is shared or handed over."""

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import OnggiError
from onggi.text import listing


def check_owner(workspace: Workspace, action: str) -> None:
    """Refuses early, so that the user is not asked about something that the server would refuse."""
    if workspace.role != "owner":
        raise OnggiError(f"only {workspace.owner}, who owns {workspace.name}, can {action} it")


def stakes_of_use(client: Client, workspace: Workspace, user: str) -> str:
    held = _credentials(client, workspace)
    now = f"these, and any that you add:\n{held}" if held else "none yet, but any that you add."
    return (
        f"{user} will be able to read and change every file in {workspace.name}, "
        f"and to act as you through your credentials there: {now}"
    )


def stakes_of_transfer(client: Client, workspace: Workspace, user: str) -> str:
    stakes = (
        f"{user} will own {workspace.name}, with its files and conversations. "
        "You lose your access, and cannot take it back."
    )
    held = _credentials(client, workspace)
    return f"{stakes}\nThese credentials of yours stop working there:\n{held}" if held else stakes


def _credentials(client: Client, workspace: Workspace) -> str:
    lines = [
        f"{each.name} for {', '.join(each.hosts) or 'no host yet'}"
        for each in client.secrets()
        if each.serves(workspace.id)
    ]
    return listing(lines, len(lines))
