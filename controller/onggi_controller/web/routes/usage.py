"""Serves a user's own usage. Tags can name customers, so only the operator sees everyone's."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from onggi_controller.store import usage
from onggi_controller.web.auth.access import Caller, TheContext
from onggi_schema.api.runs import Grouping, Usage, UsageRow

router = APIRouter(prefix="/v1", tags=["Onggi"])


@router.get("/usage")
async def read_usage(
    caller: Caller,
    context: TheContext,
    by: Grouping = "user",
    since: Annotated[AwareDatetime | None, Query(description="With a time zone.")] = None,
) -> Usage:
    """Usage with several tags counts under each. A run also has its workspace's tags."""
    start = since.timestamp() if since else 0.0
    groups = await context.store.read(usage.totals, by, start, caller.user_id)
    items = [
        UsageRow(key=key, runs=total.runs, tokens=total.tokens, sandbox_hours=total.seconds / 3600)
        for _, key, total in groups
    ]
    return Usage(by=by, items=items)
