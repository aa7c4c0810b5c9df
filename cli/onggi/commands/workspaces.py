"""`onggi remote-sessions` and `rename`."""

import dataclasses
import os
import sys
import time
from typing import Annotated

import typer

from onggi import blocked_hosts, wording
from onggi.commands.options import Json, Ref
from onggi.output import interactive, note, print_json, print_table, warn
from onggi.records import Workspace


def remote_sessions(as_json: Json = False) -> None:
    """Browse your workspaces and their sessions, without waking any. In a pipe, list them."""
    from onggi.client import Client

    client = Client()
    if not as_json and _can_browse():
        from onggi.browser.browsing import browse

        raise typer.Exit(browse(client))
    workspaces = client.workspaces()
    if as_json:
        print_json([dataclasses.asdict(each) for each in workspaces])
    elif not workspaces:
        note("You have no workspaces; `onggi teleport` makes one.")
    else:
        headings = ["ID", "NAME", "STATUS", "ACTIVE", "SESSIONS", "BLOCKED", "NOTE"]
        rows = list(map(_cells, workspaces))
        if any(map(wording.sharer, workspaces)):
            headings.insert(2, "OWNER")
            for row, each in zip(rows, workspaces, strict=True):
                row.insert(2, wording.sharer(each) or "you")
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
        else f"{each.name} ({wording.outcome(each, workspace)})"
        for each in workspace.sessions
    )
    active = wording.last_active(workspace, time.time())
    about = [workspace.status, active, sessions, blocked_hosts.summary(workspace, 3)]
    return [workspace.id[:8], workspace.name, *about, wording.state_note(workspace)]


def rename(ref: Ref, name: Annotated[str, typer.Argument(help="The new name.")]) -> None:
    """Rename a workspace."""
    from onggi.client import Client

    client = Client()
    workspace = client.find(ref)
    client.change(workspace.id, name=name)
    note(f"Renamed {workspace.name} to {name}.")
    if sum(each.name == name for each in client.workspaces()) > 1:
        warn(f"another workspace is named {name} too, so refer to this one as {workspace.id[:8]}")
