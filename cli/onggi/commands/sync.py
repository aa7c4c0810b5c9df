"""`sync up` and `sync down`: copy files to or from a workspace, losing nothing."""

from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.transfer.sync.operation import Request

app = typer.Typer(help="Copy files to or from a workspace.", no_args_is_help=True)

Workspace = Annotated[
    str | None,
    typer.Option(metavar="REF", help="Id, id prefix or name. Default: this directory's last."),
]
Source = Annotated[
    str, typer.Option(metavar="PATH", help="A file or folder; with a trailing slash, its contents.")
]
Target = Annotated[
    str, typer.Option(metavar="PATH", help="Where it goes. Remote paths start at /home/sandbox.")
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Leave out what matches. May be repeated.")
]
Include = Annotated[
    list[str] | None,
    typer.Option(
        metavar="GLOB", help="Also copy held-back or left-out files that match. May be repeated."
    ),
]
IncludeIgnored = Annotated[
    bool, typer.Option("--include-ignored", help="Also copy what git ignores on this machine.")
]
Delete = Annotated[
    bool, typer.Option("--delete", help="Move what the source lacks to the backup folder.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and stop.")]


@app.command()
def up(
    source: Source,
    target: Target,
    workspace: Workspace = None,
    exclude: Exclude = None,
    include: Include = None,
    include_ignored: IncludeIgnored = False,
    delete: Delete = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Copy files from this machine to a workspace."""
    from onggi.transfer.sync.operation import Request

    request = Request(
        True, source, target, exclude or (), include_ignored, delete, dry_run, include or ()
    )
    _run(workspace, request, json)


@app.command()
def down(
    source: Source,
    target: Target,
    workspace: Workspace = None,
    exclude: Exclude = None,
    include: Include = None,
    include_ignored: IncludeIgnored = False,
    delete: Delete = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Copy files from a workspace to this machine, checking them first."""
    from onggi.transfer.sync.operation import Request

    request = Request(
        False, source, target, exclude or (), include_ignored, delete, dry_run, include or ()
    )
    _run(workspace, request, json)


def _run(ref: str | None, request: "Request", json: bool) -> None:
    from onggi.api.client import Client
    from onggi.connection.ssh import Ssh
    from onggi.errors import OnggiError
    from onggi.transfer.sync.operation import sync
    from onggi.ui.output import print_json

    client = Client()
    workspace = lookup.find(client, ref)
    client.wake(workspace.id)
    with Ssh(client.access(workspace.id)) as ssh:
        summary = sync(ssh, workspace.id, request)
    if json:
        print_json(summary.to_json())
    else:
        print(summary.to_text("in the workspace" if request.up else "on this machine"))
    if summary.conflicts and not request.dry_run:
        raise OnggiError(
            "The conflicting files had edits of their own, which are now in the backup folder. "
            "Merge what you need from there."
        )
    if summary.refused:
        raise OnggiError(
            "The refused paths were not synced. Rename, move or --exclude them, and sync again."
        )
