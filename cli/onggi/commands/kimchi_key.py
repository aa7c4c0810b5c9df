"""`onggi kimchi-key`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json
from onggi.errors import UsageError
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import note

if TYPE_CHECKING:
    from onggi.connection.transport import Transport

app = typer.Typer(help="Your own Kimchi keys, for the stock client.", no_args_is_help=True)


@app.command()
def add(
    stdin: Annotated[bool, typer.Option("--stdin", help="Read the key from stdin.")] = False,
) -> None:
    """Have the server accept the key that `kimchi` is logged in with as yours."""
    from onggi.stock import keys

    found = {sys.stdin.readline(4096).strip(): "stdin"} if stdin else keys.own_keys()
    if not found:
        raise UsageError("kimchi has no key; run `kimchi login`, or give one with --stdin")
    for key, source in found.items():
        key_id = keys.register(_transport(), key, restore=True)["id"]
        note(f"The key in {source} is registered, as {key_id}.")


@app.command("list")
def list_keys(as_json: Json = False) -> None:
    """List your registered keys. The server has only their hashes."""
    from onggi.stock import keys

    rows = [
        {"id": each["id"], "created": each["createTime"]} for each in keys.registered(_transport())
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(("ID", "CREATED"), (list(row.values()) for row in rows))


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Stop accepting a key, and the workspace tokens that were issued to it."""
    from onggi.stock import keys

    keys.revoke(_transport(), key_id)
    note("Revoked here. It still works at Kimchi, and as your workspaces' model key.")


def _transport() -> "Transport":
    from onggi.connection.transport import Transport
    from onggi.state.servers import configured_server

    return Transport(configured_server())
