"""Listing sessions. It wakes nothing, and a silent or lying worker spoils only its own rows."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from onggi_controller.calling import CALL_SECONDS, call
from onggi_controller.errors import RefusedError
from onggi_controller.lifecycle import Lifecycle
from onggi_controller.store import sessions, tables
from onggi_schema.api.base import Shape
from onggi_schema.api.sessions import Session

_PATIENCE_SECONDS = 2.0
# Stored activity may lag this far, so that most listings write nothing.
_ACTIVITY_GRAIN_SECONDS = 60.0

_Time = Annotated[float, Field(ge=0, le=10**10)]


class _Report(Shape):
    name: str
    exit_code: Annotated[int, Field(ge=0, le=255)] | None
    out_of_memory: bool = False
    viewers: int
    last_activity_at: _Time
    finished_at: _Time | None


class _Reports(Shape):
    sessions: list[_Report]


def describe(row: tables.Session, viewers: int = 0) -> Session:
    return Session.model_validate(
        row.request
        | {
            "name": row.name,
            "alive": row.finished_at is None,
            "exit_code": row.exit_code,
            "out_of_memory": row.out_of_memory,
            "client_connected": viewers > 0,
            "started_at": row.started_at,
            "last_activity_at": row.last_activity_at,
            "finished_at": row.finished_at,
        }
    )


async def list_sessions(
    lifecycle: Lifecycle, workspaces: Sequence[tables.Workspace]
) -> dict[str, list[Session]]:
    rows = await lifecycle.store.read(sessions.of, [each.id for each in workspaces])
    with_sessions = {row.workspace_id for row in rows}
    running = [w for w in workspaces if w.status == "ready" and w.id in with_sessions]
    answers = await asyncio.gather(*(_ask(lifecycle, each.sandbox_id) for each in running))
    reports = {each.id: answer for each, answer in zip(running, answers, strict=True)}
    listed, changed = defaultdict(list), []
    for row in rows:
        report = None
        if (known := reports.get(row.workspace_id)) is not None:
            report = known.get(row.name)
            if _update(row, report):
                changed.append(row)
        listed[row.workspace_id].append(describe(row, report.viewers if report else 0))
    if changed:
        await lifecycle.store.write(sessions.save_states, changed)
    return listed


async def _ask(lifecycle: Lifecycle, sandbox_id: str) -> dict[str, _Report] | None:
    try:
        reply = await call(
            lifecycle.runtime, sandbox_id, "worker", "sessions", {}, _PATIENCE_SECONDS
        )
        return {each.name: each for each in _Reports.model_validate(reply).sessions}
    except (RefusedError, ValidationError):
        return None


def _update(row: tables.Session, report: _Report | None) -> bool:
    """Bring the row up to date, and say whether that is worth storing."""
    before = (row.exit_code, row.finished_at, row.last_activity_at // _ACTIVITY_GRAIN_SECONDS)
    if report:
        row.exit_code, row.finished_at = report.exit_code, report.finished_at
        row.last_activity_at = report.last_activity_at
        row.out_of_memory = report.out_of_memory
    elif time.time() - row.started_at > CALL_SECONDS:  # a newer one may still be on its way
        row.finished_at = row.finished_at or time.time()
    after = (row.exit_code, row.finished_at, row.last_activity_at // _ACTIVITY_GRAIN_SECONDS)
    return before != after
