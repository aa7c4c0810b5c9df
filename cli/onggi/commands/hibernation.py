"""`onggi hibernate` and `wake`."""

from typing import Annotated

import typer

from onggi.api.models import Workspace
from onggi.commands.options import Detach, Json, Ref, Yes
from onggi.ui.output import print_json
from onggi.ui.reporter import note

Archive = Annotated[
    bool, typer.Option("--archive", help="Also move its files to a snapshot, and free its volume.")
]


def hibernate(
    ref: Ref,
    archive: Archive = False,
    detach: Detach = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Stop a workspace and keep its files. Tabs and agents return on waking; processes do not."""
    from onggi import Client
    from onggi.workspaces import hibernation

    client = Client(interactive=True)
    workspace = (sandbox := client.open(ref)).info()
    work, refusal = hibernation.work_in(client.api, workspace), f"{workspace.name} was left running"
    hibernation.agree_to_end(work, "End that, and hibernate it?", refusal, yes=yes)
    workspace = sandbox.hibernate(archive=archive, wait=not detach)
    if detach:
        note(f"{'Archiving' if archive else 'Hibernating'} {workspace.name}.")
    else:
        note(f"{workspace.name} is {workspace.status}. Any use wakes it.")
    _report(workspace, as_json)


def wake(ref: Ref, detach: Detach = False, as_json: Json = False) -> None:
    """Start a hibernated, archived or failed workspace, or its failed install or services."""
    from onggi import Client

    workspace = Client(interactive=True).open(ref).wake(wait=not detach)
    note(f"{workspace.name} is {workspace.status}.")
    _report(workspace, as_json)


def _report(workspace: Workspace, as_json: bool) -> None:
    if as_json:
        print_json({"workspace": workspace.id, "name": workspace.name, "status": workspace.status})
