"""`onggi admin audit`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from onggi_controller.admin.common import Json, report, transaction
from onggi_controller.store import audit


def list_events(
    workspace: Annotated[str | None, typer.Option(metavar="ID", help="Only its events.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the newest.")] = 1000,
    as_json: Json = False,
) -> None:
    """List who signed in, shared, or changed grants and secrets, oldest first."""
    with transaction() as db:
        rows = [
            {
                "time": datetime.fromtimestamp(each.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
                "user": each.user.name,
                "organization": each.user.organization.name,
                "action": each.action,
                "workspace": each.workspace_id,
                "details": each.details,
            }
            for each in audit.newest(db, limit, workspace)
        ]
    report(rows, as_json)
