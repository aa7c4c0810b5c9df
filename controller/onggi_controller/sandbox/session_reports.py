"""Validates a worker's reports on its sessions, and applies them to the sessions' rows."""

import time
from typing import Annotated

from pydantic import Field, ValidationError

from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import CALL_SECONDS, call
from onggi_controller.store import tables
from onggi_schema.api.base import Shape
from onggi_schema.api.startup import StartupState

_PATIENCE_SECONDS = 2.0
# Stored activity may lag this far, so that most listings write nothing.
_ACTIVITY_GRAIN_SECONDS = 60.0

_Time = Annotated[float, Field(ge=0, le=10**10)]


class SessionReport(Shape):
    name: str
    exit_code: Annotated[int, Field(ge=0, le=255)] | None
    out_of_memory: bool = False
    agent_running: bool | None = None
    startup_state: StartupState | None = None
    viewers: int
    last_activity_at: _Time
    finished_at: _Time | None


class _Reports(Shape):
    sessions: list[SessionReport]


async def ask(
    runtime: Runtime, sandbox_id: str, seconds: float = _PATIENCE_SECONDS
) -> dict[str, SessionReport] | None:
    try:
        reply = await call(runtime, sandbox_id, "worker", "sessions", {}, seconds)
    except RefusedError:
        return None
    return parse(reply)


def parse(reply: object) -> dict[str, SessionReport] | None:
    try:
        return {each.name: each for each in _Reports.model_validate(reply).sessions}
    except ValidationError:
        return None


def update(row: tables.Session, report: SessionReport | None) -> bool:
    """Bring the row up to date, and say whether that is worth storing."""
    before = _worth_storing(row)
    if report:
        row.exit_code, row.finished_at = report.exit_code, report.finished_at
        row.last_activity_at = report.last_activity_at
        row.out_of_memory, row.agent_running = report.out_of_memory, report.agent_running
    # A newer session may not have reached the worker yet.
    elif time.time() - row.started_at > CALL_SECONDS:
        # The worker would have reported an interrupted turn, so this session was not in one.
        row.finished_at, row.agent_running = row.finished_at or time.time(), None
    return before != _worth_storing(row)


def _worth_storing(row: tables.Session) -> object:
    activity = row.last_activity_at // _ACTIVITY_GRAIN_SECONDS
    return row.exit_code, row.finished_at, row.agent_running, activity
