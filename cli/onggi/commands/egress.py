"""`onggi egress`."""

from typing import Annotated

import typer

from onggi.commands.options import Json, OptionalRef
from onggi.output import note, print_json, print_table


def log(
    ref: OptionalRef = None,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="How many of the newest.")] = 1000,
    as_json: Json = False,
) -> None:
    """Show the connections that a workspace tried, and why each passed or not."""
    from onggi.client import Client

    client = Client()
    entries = client.egress_log(client.find(ref).id, limit)
    if as_json:
        print_json(entries)
    elif not entries:
        note("The workspace has tried no connection.")
    else:
        rows = [
            [
                e["time"],
                "allowed" if e["allowed"] else "refused",
                e["host"],
                str(e["port"]),
                e["reason"],
            ]
            for e in entries
        ]
        print_table(["TIME", "DECISION", "HOST", "PORT", "REASON"], rows)
