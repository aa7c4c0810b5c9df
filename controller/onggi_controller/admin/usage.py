"""`onggi admin usage`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from onggi_controller.admin.common import Json, report, transaction
from onggi_controller.store import usage
from onggi_schema.api.runs import Grouping


def list_usage(
    by: Annotated[Grouping, typer.Option(help="What to total by.")] = "user",
    since: Annotated[datetime | None, typer.Option(help="Count from this time, in UTC.")] = None,
    as_json: Json = False,
) -> None:
    """Total everyone's tokens and sandbox hours."""
    start = since.replace(tzinfo=UTC).timestamp() if since else 0.0
    with transaction() as db:
        groups = usage.totals(db, by, start, None)
    rows = [
        {
            "organization": organization,
            by: key,
            "runs": total.runs,
            "tokens": total.tokens,
            "hours": round(total.seconds / 3600, 4),
        }
        for organization, key, total in groups
    ]
    report(rows, as_json)
