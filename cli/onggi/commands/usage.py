"""`onggi usage`."""

import dataclasses
from typing import Annotated, Literal

import typer

from onggi.commands.options import Json
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import note


def usage(
    by: Annotated[Literal["user", "tag"], typer.Option(help="What to total by.")] = "user",
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 30d, or 2026-01-31.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Total the tokens of runs and the hours of sandboxes."""
    from onggi import Client
    from onggi.commands import amounts

    start = None if since is None else amounts.moment(since)
    rows = Client(interactive=True).runs.usage(by, start)
    if as_json:
        print_json([dataclasses.asdict(each) for each in rows])
    elif rows:
        cells = (
            [row.key or "(no tag)", f"{row.runs:,}", f"{row.tokens:,}", f"{row.sandbox_hours:,.2f}"]
            for row in rows
        )
        print_table([by.upper(), "RUNS", "TOKENS", "SANDBOX HOURS"], cells)
    else:
        note("Nothing has been used in that time.")
