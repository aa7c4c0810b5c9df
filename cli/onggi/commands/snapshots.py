"""`onggi snapshot`, `snapshots` and `fork`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.api.models import Snapshot
from onggi.commands.options import Detach, Json, Ref, Yes
from onggi.errors import OnggiError, UsageError
from onggi.text import local_time
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import confirm, note

if TYPE_CHECKING:
    from onggi import Client

app = typer.Typer(help="List, delete, export and import snapshots.")

SnapshotRef = Annotated[
    str, typer.Argument(metavar="SNAPSHOT", help="A snapshot's name, id or the start of its id.")
]
Source = Annotated[
    str, typer.Argument(metavar="REF", help="A workspace or a snapshot: name, id or its start.")
]
File = Annotated[Path, typer.Argument(metavar="FILE")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="What to call it.")]
To = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Make it on a server that `login` saved, or on `embedded`."),
]


def snapshot(ref: Ref, name: Name = None, detach: Detach = False, as_json: Json = False) -> None:
    """Store a workspace's files, conversations and tabs, to fork from later."""
    sandbox = _client().open(ref)
    note(f"Taking a snapshot of {sandbox.name}…")
    _announce(sandbox.snapshot(name, wait=not detach), as_json)


def fork(
    ref: Source, name: Name = None, to: To = None, detach: Detach = False, as_json: Json = False
) -> None:
    """Make an independent workspace from a workspace or a snapshot."""
    made = _client().fork(ref, name, to=to, wait=not detach).info()
    note(f"{made.name} ({made.id[:8]}) is {made.status}.")
    if as_json:
        print_json({"workspace": made.id, "name": made.name, "status": made.status})


@app.command("list")
@app.callback(invoke_without_command=True)
def list_snapshots(context: typer.Context, as_json: Json = False) -> None:
    """List your snapshots. This is the default."""
    if name := context.invoked_subcommand:
        if as_json:
            raise UsageError(f"options go after the command, as in `onggi snapshots {name} --json`")
        return
    snapshots = _client().snapshots.list()
    if as_json:
        print_json([dataclasses.asdict(each) for each in snapshots])
    elif snapshots:
        print_table(["ID", "NAME", "WORKSPACE", "SIZE", "TAKEN"], map(_cells, snapshots))
    else:
        note("You have no snapshots; `onggi snapshot REF` takes one.")


@app.command()
def delete(ref: SnapshotRef, yes: Yes = False) -> None:
    """Delete a snapshot. Forks that were made from it stay."""
    snapshots = _client().snapshots
    found = snapshots.get(ref)
    if not confirm(f"Delete snapshot {found.name} ({found.id[:8]})?", yes=yes):
        raise OnggiError("nothing was deleted")
    snapshots.delete(found)
    note(f"Deleted snapshot {found.name}.")


@app.command()
def export(ref: SnapshotRef, file: File) -> None:
    """Write a snapshot to a new file, which any server can import."""
    _client().snapshots.export(ref, file)
    note(f"Wrote {file}.")


@app.command("import")
def import_file(file: File, name: Name = None, as_json: Json = False) -> None:
    """Store an exported snapshot on this server."""
    _announce(_client().snapshots.import_file(file, name), as_json)


def _client() -> "Client":
    from onggi import Client

    return Client(interactive=True)


def _announce(made: Snapshot, as_json: bool) -> None:
    state = "is stored" if made.status == "ready" else "is being taken"
    note(f"Snapshot {made.name} {state}; `onggi fork {made.id}` makes a workspace from it.")
    if as_json:
        print_json({"snapshot": made.id, **dataclasses.asdict(made)})


def _cells(each: Snapshot) -> list[str]:
    from rich.filesize import decimal

    taken = local_time(each.created_at)
    return [each.id[:8], each.name, each.workspace_name, decimal(each.size_bytes), taken]
