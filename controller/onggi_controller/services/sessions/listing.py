"""Listing sessions. It wakes nothing, and a silent or lying worker spoils only its own rows."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from onggi_controller.errors import UnavailableError
from onggi_controller.sandbox.session_cache import CachedSession, CachedSessions
from onggi_controller.sandbox.session_reports import ask, update
from onggi_controller.services.context import Context
from onggi_controller.store import sessions, tables
from onggi_schema.api.sessions import Session

_MOST_AT_ONCE = 50
_KILLED = 137


def describe(row: tables.Session, viewers: int = 0) -> Session:
    working = row.agent_running if row.finished_at is None else None
    # An ACP session's next client starts whatever has stopped. But it has an exit code if its
    # agent died in the last turn, and the stock client knows no other sign that a turn failed.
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
    """A quick listing asks only a few workers, and takes the rest from what was last heard.

    Without `acp` it has terminals only. A `certain` one fails if a worker does not answer.
    """
    stored = defaultdict(list)
    for row in await context.store.read(sessions.of, [each.id for each in workspaces]):
        if acp or not sessions.is_acp(row):
            stored[row.workspace_id].append(row)
    recent = context.session_cache
    running = {w.id: w.sandbox_id for w in workspaces if w.status == "ready" and w.id in stored}
    # For each listing, not for the replica, so that one user's silent workers delay nobody else.
    slots = asyncio.Semaphore(_MOST_AT_ONCE)
    heard = {each: recent.of(each) for each in running}
    changed: list[tables.Session] = []

    async def refresh(workspace_id: str) -> None:
        async with slots:
            reports = await ask(context.runtime, running[workspace_id])
        if reports is None and certain:
            raise UnavailableError("the workspace's worker did not answer; try again")
        heard[workspace_id] = news = {}
        if reports is not None:
            for row in stored[workspace_id]:
                if update(row, report := reports.get(row.name)):
                    changed.append(row)
                if report:
                    news[row.name, row.started_at] = CachedSession(
                        report.last_activity_at, report.viewers
                    )
        recent.keep(workspace_id, news)

    await asyncio.gather(*map(refresh, recent.take_turns(list(running)) if quick else running))
    if changed:
        await context.store.write(sessions.save_states, changed)
    return {
        workspace_id: [_with_cached(row, heard.get(workspace_id, {})) for row in rows]
        for workspace_id, rows in stored.items()
    }


def _with_cached(row: tables.Session, cached: CachedSessions) -> Session:
    heard = cached.get((row.name, row.started_at), CachedSession(0, 0))
    row.last_activity_at = max(row.last_activity_at, heard.last_activity_at)
    return describe(row, heard.viewers)
