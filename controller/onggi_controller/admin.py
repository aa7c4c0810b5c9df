"""`onggi admin`: works on the store itself, so it needs the server's state and no key."""

import asyncio
import contextlib
import json
import re
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Concatenate, ParamSpec, TypeVar

import typer
from sqlalchemy.orm import Session as Transaction

from onggi_common.home.paths import state_directory
from onggi_controller.local_key import renew_local_key
from onggi_controller.store import accounts
from onggi_controller.store.database import Store
from onggi_controller.store.tables import ApiKey

app = typer.Typer(help="Manage the server on this machine.", no_args_is_help=True)
keys = typer.Typer(help="API keys.", no_args_is_help=True)
app.add_typer(keys, name="key")

P = ParamSpec("P")
T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", name):
        raise typer.BadParameter("use up to 128 letters, digits and . _ @ + -")
    return name


@keys.command()
def create(
    user: Annotated[str, typer.Argument(callback=_plain_name, help="Made if new.")],
    organization: Annotated[
        str, typer.Option("--org", callback=_plain_name, help="Made if new.")
    ] = accounts.DEFAULT_ORGANIZATION,
    as_json: Json = False,
) -> None:
    """Make an API key. It is shown only this once."""
    key, record = _in_store(accounts.create_key, user, organization)
    print(json.dumps(_describe(record) | {"key": key}, indent=2) if as_json else key)
    if not as_json:
        print(f"Made key {record.id} for {user}. It cannot be shown again.", file=sys.stderr)


@keys.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the keys, without their secret part."""
    rows = [_describe(each) for each in _in_store(accounts.all_keys)]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table(["id", "user", "organization", "created", "revoked"], rows)


@keys.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key, and with it the workspace tokens that were issued to it."""
    _in_store(accounts.revoke_key, key_id)
    _in_store(renew_local_key, state_directory())
    print(f"Revoked key {key_id}.", file=sys.stderr)


def _in_store(
    work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    with contextlib.closing(Store.in_directory(state_directory())) as store:
        return asyncio.run(store.write(work, *args, **kwargs))


def _describe(key: ApiKey) -> dict[str, str | None]:
    return {
        "id": key.id,
        "user": key.user.name,
        "organization": key.user.organization.name,
        "created": _timestamp(key.created_at),
        "revoked": _timestamp(key.revoked_at) if key.revoked_at else None,
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _print_table(columns: Sequence[str], rows: Sequence[dict[str, str | None]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(str.upper, columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(row[column] for column in columns))
    Console(width=1000, markup=False, emoji=False).print(table)
