"""`onggi secret`."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, Yes
from onggi.errors import OnggiError, UsageError
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import note, warn
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.api.client import Client
    from onggi.api.models import Secret

app = typer.Typer(help="Credentials that a sandbox can use but not read.", no_args_is_help=True)

_MOST_INPUT_BYTES = 2**14  # This is over the server's limit, so the server's message names that.

Name = Annotated[str, typer.Argument(metavar="NAME", help="The variable for its placeholder.")]
Scope = Annotated[
    str | None,
    typer.Option("--workspace", metavar="REF", help="That workspace's own. Default: user-wide."),
]
Target = Annotated[
    str | None, typer.Option("--workspace", metavar="REF", help="Default: this directory's.")
]


@app.command("set")
def set_secret(
    name: Name,
    hosts: Annotated[
        list[str],
        typer.Option("--host", metavar="HOST[:PORT]", help="Where it may go. Repeat for more."),
    ],
    workspace: Scope = None,
    yes: Yes = False,
) -> None:
    """Add or rotate a secret. Its value comes on stdin, or at a masked prompt."""
    from onggi.api.client import Client

    client = Client()
    workspace_id = None if workspace is None else lookup.find(client, workspace).id
    before = _find(client, name, workspace_id)
    secret = client.set_secret(name, _read_value(), hosts, workspace_id=workspace_id)
    note(f"Saved {name} for {', '.join(secret.hosts)}.")
    if before and set(before.allowed_in) - set(secret.allowed_in):
        warn("it has a new host, so the workspaces that had it must be allowed it again")
    if workspace_id and not before:
        _say_where(secret)
    elif not workspace_id and not secret.allowed_in:
        _offer_here(client, secret, yes)


@app.command("list")
def list_secrets(as_json: Json = False) -> None:
    """List your secrets, without their values."""
    from onggi.api.client import Client

    client = Client()
    secrets = client.secrets()
    if as_json:
        print_json([dataclasses.asdict(each) for each in secrets])
    elif not secrets:
        note("You have no secrets; `onggi secret set NAME --host HOST` adds one.")
    else:
        names = {each.id: each.name for each in client.workspaces(quick=True)}

        def cells(secret: "Secret") -> list[str]:
            ids = [secret.workspace_id] if secret.workspace_id else secret.allowed_in
            users = ", ".join(names.get(each, each) for each in ids)
            scope = "workspace" if secret.workspace_id else "user-wide"
            return [secret.name, ", ".join(secret.hosts), secret.kind, scope, users]

        print_table(["NAME", "HOSTS", "KIND", "SCOPE", "WORKSPACES"], map(cells, secrets))
    if problems := [each.problem for each in secrets if each.problem]:
        raise OnggiError("\n".join(problems))


@app.command()
def delete(name: Name, workspace: Scope = None) -> None:
    """Delete a secret. Running programs lose it at once."""
    from onggi.api.client import Client

    client = Client()
    workspace_id = None if workspace is None else lookup.find(client, workspace).id
    client.delete_secret(name, workspace_id=workspace_id)
    note(f"Deleted {name}.")


@app.command()
def allow(name: Name, workspace: Target = None) -> None:
    """Let a workspace use a user-wide secret, and remember that for this repository."""
    _decide(name, workspace, allowed=True)


@app.command()
def withhold(name: Name, workspace: Target = None) -> None:
    """Take a user-wide secret from a workspace, and remember that for this repository."""
    _decide(name, workspace, allowed=False)


def _decide(name: str, reference: str | None, *, allowed: bool) -> None:
    from onggi.api.client import Client
    from onggi.credentials import user_secrets

    client, here = Client(), Path.cwd()
    if not (secret := _find(client, name, None)):
        raise OnggiError(f"you have no user-wide secret {name}; `onggi secret list` shows yours")
    workspace = (
        lookup.last_workspace(client, here) if reference is None else lookup.find(client, reference)
    )
    project = (
        user_secrets.project_in(workspace, here) if workspace else user_secrets.project_at(here)
    )
    may = "may use" if allowed else "may not use"
    if project:
        user_secrets.remember(client, project, secret, allowed)
        note(f"New workspaces of {project.label} {may} {name}.")
    if workspace:
        if allowed:
            client.allow_secret(secret, workspace.id)
        else:
            client.withhold_secret(name, workspace.id)
        note(f"Workspace {workspace.name} {may} {name}.")
        if allowed:
            _say_where(secret)


def _offer_here(client: "Client", secret: "Secret", yes: bool) -> None:
    from onggi.credentials import user_secrets

    workspace = lookup.last_workspace(client, Path.cwd())
    project = user_secrets.project_in(workspace, Path.cwd()) if workspace else None
    if workspace and project and user_secrets.agrees(client, project, secret, yes=yes):
        client.allow_secret(secret, workspace.id)
        note(f"Workspace {workspace.name} may use it.")
        _say_where(secret)
    else:
        note(
            "No workspace has it yet. `onggi teleport` will ask, and "
            f"`onggi secret allow {secret.name} --workspace REF` gives it to one that exists."
        )


def _say_where(secret: "Secret") -> None:
    note(
        f"New sessions have its placeholder in ${secret.name}. In a shell that is already open:\n"
        f"  export {secret.name}={secret.placeholder}"
    )


def _find(client: "Client", name: str, workspace_id: str | None) -> "Secret | None":
    wanted = (name, workspace_id)
    return next(
        (each for each in client.secrets() if (each.name, each.workspace_id) == wanted), None
    )


def _read_value() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Value (hidden)", hide_input=True, err=True))
    try:
        text = sys.stdin.buffer.read(_MOST_INPUT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("the value on stdin is not UTF-8; save it as plain text") from None
    if not (value := text.strip()):
        raise UsageError("there is no value on stdin; pipe it in, or run this on a terminal")
    return value
