"""Lists sessions without waking anything. A faulty worker affects only its own sessions."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from onggi_controller.errors import UnavailableError
from onggi_controller.sandbox.session_cache import CachedSession, CachedSessions
from onggi_controller.sandbox.session_reports import ask, update
from onggi_controller.sandbox.startup import INSTALL, SETUP
from onggi_controller.services.context import Context
from onggi_controller.store import sessions, tables
from onggi_schema.api.sessions import Session

_MOST_AT_ONCE = 50
_KILLED = 137


def describe(row: tables.Session, viewers: int = 0, startup_state: str | None = None) -> Session:
    working = row.agent_running if row.finished_at is None else None
    # An ACP session counts as alive, since its next client restarts the agent. But if the agent
    # died in the last turn it has an exit code, which is the only sign of a failed turn that the
    # stock client knows.
    exit_code = row.exit_code
    if sessions.is_acp(row) and row.agent_running and row.finished_at:
        exit_code = _KILLED  # its sandbox stopped in the turn
    ending = exit_code if sessions.is_acp(row) else row.finished_at
    return Session.model_validate(
        row.request
        | {
            "name": row.name,
            "alive": ending is None,
            "exit_code": exit_code,
            "out_of_memory": row.out_of_memory,
            "agent_running": bool(working),
            "agent_state": None if working is None else "working" if working else "waiting",
            "startup_state": startup_state if sessions.startup_part(row) else None,
            "client_connected": viewers > 0,
            "started_at": row.started_at,
            "last_activity_at": row.last_activity_at,
            "finished_at": row.finished_at,
        }
    )


async def list_sessions(
    context: Context,
    workspaces: Sequence[tables.Workspace],
    *,
    quick: bool = False,
    acp: bool = False,
    certain: bool = False,
) -> dict[str, list[Session]]:
    """Returns the sessions of each workspace, by the workspace's id.

    A `quick` listing asks only a few workers, and takes the rest from the cache. Without `acp` it
    lists only terminals. A `certain` listing fails if a worker does not answer.
    """
    stored = defaultdict(list)
    rows = await context.store.read(sessions.of, [each.id for each in workspaces])
    for row in sorted(rows, key=_place):
        if acp or not sessions.is_acp(row):
            stored[row.workspace_id].append(row)
    recent = context.session_cache
    running = {w.id: w.sandbox_id for w in workspaces if w.status == "ready" and w.id in stored}
    # Each listing has its own limit, so that one user's slow workers delay nobody else.
    slots = asyncio.Semaphore(_MOST_AT_ONCE)
    reported = {each: recent.of(each) for each in running}
    changed: list[tables.Session] = []

    async def refresh(workspace_id: str) -> None:
        async with slots:
            reports = await ask(context.runtime, running[workspace_id])
        if reports is None and certain:
            raise UnavailableError("the workspace's worker did not answer; try again")
        reported[workspace_id] = fresh = {}
        if reports is not None:
            for row in stored[workspace_id]:
                if update(row, report := reports.get(row.name)):
                    changed.append(row)
                if report:
                    fresh[row.name, row.started_at] = CachedSession(
                        report.last_activity_at, report.viewers, report.startup_state
                    )
        recent.keep(workspace_id, fresh)

    await asyncio.gather(*map(refresh, recent.choose_stale(list(running)) if quick else running))
    if changed:
        await context.store.write(sessions.save_states, changed)
    return {
        workspace_id: [_with_cached(row, reported.get(workspace_id, {})) for row in rows]
        for workspace_id, rows in stored.items()
    }


def _place(row: tables.Session) -> int:
    """The user's own tabs come first, so that their numbers stay when a part starts again."""
    return {None: 0, INSTALL: 1, SETUP: 3}.get(sessions.startup_part(row), 2)


def _with_cached(row: tables.Session, cached: CachedSessions) -> Session:
    reported = cached.get((row.name, row.started_at), CachedSession(0, 0))
    row.last_activity_at = max(row.last_activity_at, reported.last_activity_at)
    return describe(row, reported.viewers, reported.startup_state)
