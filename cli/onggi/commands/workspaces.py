"""`onggi remote-sessions`, `rename` and `delete`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, Ref, Yes
from onggi.errors import OnggiError
from onggi.output import confirm, note, print_json, print_table, warn

if TYPE_CHECKING:
    from onggi.records import Session


def remote_sessions(as_json: Json = False) -> None:
    """List your workspaces and their sessions, without waking any."""
    from onggi.client import Client

    workspaces = Client().workspaces()
    if as_json:
        print_json([dataclasses.asdict(each) for each in workspaces])
    elif not workspaces:
        note("You have no workspaces; `onggi teleport` makes one.")
    else:
        rows = [
            [w.id[:8], w.name, w.status, ", ".join(map(_label, w.sessions)), w.message]
            for w in workspaces
        ]
        print_table(["ID", "NAME", "STATUS", "SESSIONS", "NOTE"], rows)


def _label(session: "Session") -> str:
    if session.alive:
        return session.name
    outcome = "ended" if session.exit_code is None else f"exit {session.exit_code}"
    return f"{session.name} ({'out of memory' if session.out_of_memory else outcome})"


def rename(ref: Ref, name: Annotated[str, typer.Argument(help="The new name.")]) -> None:
    """Rename a workspace."""
    from onggi.client import Client

    client = Client()
    workspace = client.find(ref)
    client.change(workspace.id, name=name)
    note(f"Renamed {workspace.name} to {name}.")
    if sum(each.name == name for each in client.workspaces()) > 1:
        warn(f"another workspace is named {name} too, so refer to this one as {workspace.id[:8]}")


def delete(ref: Ref, yes: Yes = False) -> None:
    """Delete a workspace, with its sessions and all of its files."""
    from onggi.client import Client

    client = Client()
    workspace = client.find(ref)
    running = sum(each.alive for each in workspace.sessions)
    sessions = f" and end its {running} running session{'s' * (running > 1)}" if running else ""
    question = f"Delete {workspace.name} ({workspace.id[:8]}) with all of its files{sessions}?"
    if not confirm(question, yes=yes):
        raise OnggiError("nothing was deleted")
    client.delete(workspace.id)
    note(f"Deleted {workspace.name}.")
