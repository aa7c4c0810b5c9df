"""Saves terminal tabs before a stop, and revives them and the template's services after a start.

The store records which tabs exist, and the volume holds their state. Both steps can be repeated. If
the worker refuses either, only the tabs are lost.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from onggi_common.channel.framing import Message
from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox import session_reports, startup
from onggi_controller.sandbox.calls import UnansweredError, call
from onggi_controller.store import sessions, tables
from onggi_controller.store.database import Store
from onggi_schema.api.startup import StartupRequest

_SAVE_SECONDS = 8.0

log = logging.getLogger(__name__)


async def save(store: Store, runtime: Runtime, workspace: tables.Workspace) -> None:
    """Call this before a stop or a snapshot. A sleeping workspace lists what this stores."""
    if rows := await store.read(sessions.of, [workspace.id]):
        with contextlib.suppress(RefusedError):
            await call(runtime, workspace.sandbox_id, "worker", "save_sessions", {}, _SAVE_SECONDS)
        # This waits longer than a listing does, since it is the last chance to ask.
        await _keep(
            store, rows, await session_reports.ask(runtime, workspace.sandbox_id, _SAVE_SECONDS)
        )


async def revive(store: Store, runtime: Runtime, workspace: tables.Workspace) -> None:
    """Call this once the worker has its configuration, which programs read as they start."""
    await _revive_terminals(store, runtime, workspace)
    if startup.parts_of(workspace.spec):
        services = workspace.spec.get("services", ())
        with _unless_refused(workspace, "its services did not start"):
            await startup.start(store, runtime, workspace, StartupRequest(), again=services)


@contextlib.contextmanager
def _unless_refused(workspace: tables.Workspace, loss: str) -> Iterator[None]:
    try:
        yield
    except UnansweredError:
        raise
    except RefusedError as error:
        log.warning("workspace %s: %s: %s", workspace.id, loss, error)


def _returns(row: tables.Session) -> bool:
    """The start-up opens its own tabs, but for that of a step which has ended."""
    if part := sessions.startup_part(row):
        return part in (startup.INSTALL, startup.SETUP) and row.exit_code is not None
    return not sessions.is_acp(row)


async def _revive_terminals(store: Store, runtime: Runtime, workspace: tables.Workspace) -> None:
    rows = list(filter(_returns, await store.read(sessions.of, [workspace.id])))
    if not rows:
        return
    rows.sort(key=lambda row: (row.exit_code is not None, -row.last_activity_at))
    del rows[sessions.MAX_TERMINALS :]
    tabs = {"tabs": [_tab(row) for row in rows]}
    with _unless_refused(workspace, "its tabs did not return"):
        reply = await call(runtime, workspace.sandbox_id, "worker", "revive_sessions", tabs)
        await _keep(store, rows, session_reports.parse(reply))


def _tab(row: tables.Session) -> Message:
    """Describes a tab to revive. The command is left out, because it must not run again."""
    return {each: row.request.get(each) for each in ("cwd", "agent", "yolo", "cols", "rows")} | {
        "name": row.name,
        "guest": row.request.get("guest"),
        "exitCode": row.exit_code,
        "outOfMemory": row.out_of_memory,
        "lastActivityAt": row.last_activity_at,
    }


async def _keep(
    store: Store,
    rows: Sequence[tables.Session],
    reports: dict[str, session_reports.SessionReport] | None,
) -> None:
    if reports is not None:
        for row in rows:
            session_reports.update(row, reports.get(row.name))
        await store.write(sessions.save_states, rows)
