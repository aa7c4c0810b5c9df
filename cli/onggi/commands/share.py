"""`onggi share`."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, Ref, Yes
from onggi.errors import OnggiError, UsageError
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import confirm, note
from onggi.workspaces import lifecycle, lookup

if TYPE_CHECKING:
    from onggi.api.client import Client
    from onggi.api.models import Workspace

User = Annotated[
    str | None,
    typer.Argument(
        metavar="[USER]", help="Someone in your organization. Default: list who has it."
    ),
]


def share(
    ref: Ref,
    user: User = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Let them only watch.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="End their access now.")] = False,
    transfer: Annotated[bool, typer.Option("--transfer", help="Make them its owner.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Let a teammate use or watch a workspace, take that back, or hand the workspace over."""
    from onggi.api.client import Client
    from onggi.workspaces.share import check_owner

    if read_only + revoke + transfer > 1:
        raise UsageError("give only one of --read-only, --revoke and --transfer")
    if user is None and (read_only or revoke or transfer):
        raise UsageError("name the user too: `onggi share REF USER`")
    if transfer and as_json:
        raise UsageError("a transfer leaves you no shares to list, so leave out --json")
    client = Client()
    workspace = lookup.find(client, ref)
    check_owner(workspace, "share")
    if user is None:
        pass
    elif transfer:
        _transfer(client, workspace, user, yes)
    elif revoke:
        client.unshare(workspace.id, user)
        note(f"{user} no longer has access to {workspace.name}.")
    else:
        _grant(client, workspace, user, read_only, yes)
    if as_json or user is None:
        _list(client, workspace, as_json)


def _grant(client: "Client", workspace: "Workspace", user: str, read_only: bool, yes: bool) -> None:
    from onggi.workspaces.share import stakes_of_use

    if not read_only:
        note(stakes_of_use(client, workspace, user))
        if not confirm(f"Share {workspace.name} with {user}?", yes=yes):
            raise OnggiError("nothing was shared")
    client.share(workspace.id, user, read_only=read_only)
    verb = "watch" if read_only else "use"
    note(f"{user} can now {verb} {workspace.name}, with `onggi attach {workspace.id[:8]}`.")


def _transfer(client: "Client", workspace: "Workspace", user: str, yes: bool) -> None:
    from onggi.workspaces.share import stakes_of_transfer

    note(stakes_of_transfer(client, workspace, user))
    if not confirm(f"Hand {workspace.name} over to {user}?", yes=yes):
        raise OnggiError("nothing was handed over")
    lifecycle.hand_over(client, workspace.id, user)
    ref = workspace.id[:8]
    note(
        f"{user} now owns {workspace.name}. They go on with `onggi attach {ref}`, "
        f"or with `onggi pull {ref}` in their own clone."
    )


def _list(client: "Client", workspace: "Workspace", as_json: bool) -> None:
    shares = client.shares(workspace.id)
    if as_json:
        print_json([dataclasses.asdict(each) for each in shares])
    elif shares:
        rows = ([s.user, "watch" if s.read_only else "use", s.created_at[:10]] for s in shares)
        print_table(["USER", "MAY", "SINCE"], rows)
    else:
        note(f"{workspace.name} is shared with nobody.")
