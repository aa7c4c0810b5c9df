"""Ends a session, on request or because it was abandoned. Its files always stay."""

import contextlib
import time

from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.sandbox.viewers import tell_viewers
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.services.sessions.listing import list_sessions
from onggi_controller.store import sessions, workspaces
from onggi_controller.store.tables import Workspace
from onggi_controller.tasks import repeat

ABANDONED_SECONDS = 24 * 3600.0
_LOOK_SECONDS = 600.0


async def end_session(context: Context, workspace: Workspace, name: str) -> None:
    if workspace.status == "ready":
        with contextlib.suppress(NotFoundError):
            row = await context.store.read(sessions.get, workspace.id, name)
            if part := sessions.startup_part(row):
                await channels.call(context, workspace, "worker", "close_part", {"part": part})
            await channels.call(context, workspace, "worker", "delete_session", {"name": name})
    await forget_session(context, workspace, name)


async def forget_session(context: Context, workspace: Workspace, name: str) -> None:
    await context.store.write(sessions.remove, workspace.id, name)
    # So that the sidekick closes the session's model hosts.
    context.reconciler.nudge(workspace.sandbox_id)
    await tell_viewers(context.runtime, workspace)


async def expire_forever(context: Context) -> None:
    await repeat(
        lambda: expire(context, time.time() - ABANDONED_SECONDS),
        _LOOK_SECONDS,
        "expiring sessions failed",
    )


async def expire(context: Context, cutoff: float) -> None:
    """End the ACP sessions that have no client, and have said nothing since `cutoff`."""
    for workspace_id in await context.store.read(sessions.workspaces_with_acp):
        with contextlib.suppress(RefusedError):  # A silent worker is asked again next time.
            workspace = await context.store.read(workspaces.get, workspace_id)
            listed = await list_sessions(context, [workspace], acp=True, certain=True)
            for each in listed.get(workspace_id, []):
                quiet = each.last_activity_at.timestamp() < cutoff
                if each.agent_mode == "ACP" and quiet and not each.client_connected:
                    await end_session(context, workspace, each.name)
