"""`onggi remote-sessions` and `rename`."""

import dataclasses
import os
import sys
import time
from typing import Annotated

import typer

from onggi.api.models import Workspace
from onggi.commands.options import Json, Ref
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import interactive, note, warn
from onggi.workspaces import blocked_hosts, descriptions, lifecycle, lookup


def remote_sessions(as_json: Json = False) -> None:
    """Browse your workspaces and their sessions, without waking any. In a pipe, list them."""
    from onggi.api.client import Client

    client = Client()
    if not as_json and _can_browse():
        from onggi.commands.picker import browse

        raise typer.Exit(browse(client))
    workspaces = client.workspaces()
    if as_json:
        print_json([dataclasses.asdict(each) for each in workspaces])
    elif not workspaces:
        note("You have no workspaces; `onggi teleport` makes one.")
    else:
        headings = ["ID", "NAME", "STATUS", "ACTIVE", "SESSIONS", "BLOCKED", "NOTE"]
        rows = list(map(_cells, workspaces))
        if any(map(descriptions.sharer, workspaces)):
            headings.insert(2, "OWNER")
            for row, each in zip(rows, workspaces, strict=True):
                row.insert(2, descriptions.sharer(each) or "you")
        print_table(headings, rows)
        if refused := [each for each in workspaces if each.blocked]:
            sys.stdout.flush()
            note(blocked_hosts.hint(max(refused, key=lambda each: each.blocked[0].time)))


def _can_browse() -> bool:
    # Textual draws on stderr.
    return interactive() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _cells(workspace: Workspace) -> list[str]:
    sessions = ", ".join(
        each.name
        if each.alive and not each.agent_state
        else f"{each.name} ({descriptions.outcome(each, workspace)})"
        for each in workspace.sessions
    )
    active = descriptions.last_active(workspace, time.time())
    about = [workspace.status, active, sessions, blocked_hosts.summary(workspace, 3)]
    return [workspace.id[:8], workspace.name, *about, descriptions.state_note(workspace)]


def rename(ref: Ref, name: Annotated[str, typer.Argument(help="The new name.")]) -> None:
    """Rename a workspace."""
    from onggi.api.client import Client

    client = Client()
    workspace = lookup.find(client, ref)
    lifecycle.rename(client, workspace.id, name)
    note(f"Renamed {workspace.name} to {name}.")
    if sum(each.name == name for each in client.workspaces()) > 1:
        warn(f"another workspace is named {name} too, so refer to this one as {workspace.id[:8]}")
