"""What the admin commands share: their options, a transaction, and their output."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer
from sqlalchemy.orm import Session as Transaction

from onggi_common.home.paths import state_directory
from onggi_controller.settings import read_settings
from onggi_controller.store.database import Store


def plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", name):
        raise typer.BadParameter("use up to 128 letters, digits and . _ @ + -")
    return name


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Org = Annotated[str, typer.Option("--org", callback=plain_name, help="The organization.")]


@contextlib.contextmanager
def transaction() -> Iterator[Transaction]:
    store = Store.open(state_directory(), read_settings())
    with contextlib.closing(store), store.transaction(writes=True) as db:
        yield db


def say(text: str) -> None:
    print(text, file=sys.stderr)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def report(rows: Sequence[Mapping[str, object]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(rows, indent=2))
    elif not rows:
        say("There are none.")
    else:
        from rich.console import Console
        from rich.table import Table

        table = Table(*map(str.upper, rows[0]), box=None, pad_edge=False)
        for row in rows:
            table.add_row(*("" if each is None else str(each) for each in row.values()))
        Console(width=1000, markup=False, emoji=False).print(table)
