"""What the admin commands share: their options, a transaction, and their output."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from sqlalchemy.orm import Session as Transaction
from typer.core import TyperGroup

from onggi_common.home.paths import CONTROLLER_RECORD, state_directory
from onggi_controller.errors import SetupError
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.settings import Settings, read_settings
from onggi_controller.store.database import Store


class _Group(TyperGroup):
    """Lists each command with its whole summary, which click would otherwise cut to one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for command in self.commands.values():
            command.short_help = (command.help or "").partition("\n\n")[0]


def group(summary: str) -> typer.Typer:
    """A group of commands whose help looks like that of the rest of the CLI."""
    return typer.Typer(
        cls=_Group,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", name):
        raise typer.BadParameter("use up to 128 letters, digits and . _ @ + -")
    return name


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Org = Annotated[str, typer.Option("--org", callback=plain_name, help="The organization.")]


def server_settings() -> Settings:
    """Reads the settings, and refuses them if they would open another store than the server's."""
    settings, record = read_settings(), state_directory() / CONTROLLER_RECORD
    runtime_kind(settings)  # refuses an unknown runtime, as the server would
    with contextlib.suppress(FileNotFoundError):
        if json.loads(record.read_text()).get("postgresql") and not settings.database_url:
            raise SetupError(
                "this server's store is PostgreSQL; set its ONGGI_DATABASE_URL here too"
            )
    return settings


@contextlib.contextmanager
def transaction() -> Iterator[Transaction]:
    state, settings = state_directory(), server_settings()
    chosen = settings.database_url or os.environ.get("ONGGI_HOME")
    if not chosen and not (state / "store.sqlite").exists():
        say(f"Making a new store in {state}. For a server's own, use its user and its ONGGI_HOME.")
    store = Store.open(state, settings)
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
