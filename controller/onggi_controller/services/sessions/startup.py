"""Begins, retries and follows a template's start-up. Each but `after_grant` wakes the workspace."""

import contextlib

from onggi_controller.errors import RefusedError
from onggi_controller.sandbox import startup
from onggi_controller.sandbox.calls import CALL_SECONDS, UnsupportedError, talking_to
from onggi_controller.sandbox.viewers import tell_viewers
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import make_ready
from onggi_controller.store.tables import Workspace
from onggi_schema.api.startup import Startup, StartupRequest


async def start_up(context: Context, workspace: Workspace, wanted: StartupRequest) -> None:
    if not (parts := startup.parts_of(workspace.spec)):
        return
    workspace = await make_ready(context, workspace)
    try:
        await startup.start(context.store, context.runtime, workspace, wanted, again=parts)
    except UnsupportedError:
        # A sandbox from before an upgrade has begun no start-up, so it has none to try again.
        if wanted.cwd:
            raise
    await tell_viewers(context.runtime, workspace)


async def after_grant(context: Context, workspace: Workspace) -> None:
    """`install` may be repeated, so it is tried again in case it lacked this host."""
    if workspace.status == "ready" and workspace.spec.get(startup.INSTALL):
        store, runtime, again = context.store, context.runtime, [startup.INSTALL]
        with contextlib.suppress(RefusedError):  # The grant is in force all the same.
            wanted = StartupRequest()
            await startup.start(store, runtime, workspace, wanted, again=again, granted=True)
            await tell_viewers(runtime, workspace)


async def progress(context: Context, workspace: Workspace, seconds: float, seen: str) -> Startup:
    if not startup.parts_of(workspace.spec):
        return Startup()
    asked, patience = {"waitSeconds": seconds, "seen": seen}, seconds + CALL_SECONDS
    try:
        reply = await channels.call(context, workspace, "worker", "startup", asked, patience)
    except UnsupportedError:
        return Startup()
    async with talking_to("worker"):
        return Startup.model_validate(reply)
