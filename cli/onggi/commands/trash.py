"""`onggi delete`, `trash` and `restore`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.api.models import TrashedWorkspace, Workspace
from onggi.commands.options import Json, Ref, Yes, flag
from onggi.errors import ApiError, OnggiError
from onggi.text import local_time
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import confirm, note, warn
from onggi.workspaces import descriptions, lifecycle, lookup
from onggi.workspaces.trash import Trash

if TYPE_CHECKING:
    from onggi.api.client import Client

Refs = Annotated[
    list[str],
    typer.Argument(metavar="REF...", help="Each a workspace's name, id or the start of its id."),
]
Purge = Annotated[
    bool, flag("--purge", "Destroy them now, with their runs' logs. They may be in the trash.")
]


def delete(refs: Refs, purge: Purge = False, yes: Yes = False) -> None:
    """Stop workspaces and move them to the trash, from where `restore` brings them back."""
    from onggi.api.client import Client
    from onggi.workspaces.unpulled import warn_of

    client = Client()
    days = client.trash_days()
    # All are found first, so that a mistyped name deletes nothing.
    found = [_for_purging(client, ref) if purge else _owned(client, ref) for ref in refs]
    chosen = list({each.id: each for each in found}.values())
    for each in chosen:
        if isinstance(each, Workspace):
            # Advice to pull first is of use only to somebody who can still say no.
            warn_of(client, each, advise=not yes)
        else:
            unchecked = f"{each.name} was not checked for work that has not been pulled"
            warn(f"{unchecked}, as it is in the trash")
    if not confirm(descriptions.deletion_question(chosen, 0 if purge else days), yes=yes):
        raise OnggiError("nothing was deleted")
    failures = 0
    for each in chosen:
        try:
            note(descriptions.deletion(each.name, lifecycle.delete(client, each.id, purge=purge)))
        except ApiError as error:
            if len(chosen) == 1:
                raise
            warn(f"{each.name} was not deleted: {error}")
            failures += 1
    if failures:
        raise OnggiError(f"{failures} of {len(chosen)} workspaces could not be deleted")


def _owned(client: "Client", ref: str) -> Workspace:
    from onggi.workspaces.share import check_owner

    workspace = lookup.find(client, ref)
    check_owner(workspace, "delete")
    return workspace


def _for_purging(client: "Client", ref: str) -> Workspace | TrashedWorkspace:
    from onggi.workspaces.trash import ambiguous

    if not (trashed := Trash(client).matching(ref)):
        return _owned(client, ref)
    # A user who means to empty the trash must not destroy a live workspace of the same name.
    try:
        live_id = lookup.find(client, ref).id
    except ApiError as error:
        if error.status != 404:
            raise
        live_id = ""
    if live_id or len(trashed) > 1:
        raise ambiguous(ref, trashed, live_id)
    return trashed[0]


def trash(as_json: Json = False) -> None:
    """List your deleted workspaces, and until when each can be restored."""
    from onggi.api.client import Client

    rows = Trash(Client()).listed()
    if as_json:
        print_json([dataclasses.asdict(each) for each in rows])
    elif not rows:
        note("The trash is empty.")
    else:
        cells = (
            [
                each.id[:8],
                each.name,
                *map(local_time, (each.deleted_at, each.purge_at)),
            ]
            for each in rows
        )
        print_table(["ID", "NAME", "DELETED", "KEPT UNTIL"], cells)


def restore(ref: Ref) -> None:
    """Bring a workspace back from the trash, with all of its files."""
    from onggi.api.client import Client

    client = Client()
    trashed = Trash(client).find(ref)
    workspace = lifecycle.restore(client, trashed.id)
    renamed = f" as {workspace.name}, since its name is taken" * (workspace.name != trashed.name)
    note(f"Restored {trashed.name}{renamed}. It wakes when used, and has no secrets or shares.")
