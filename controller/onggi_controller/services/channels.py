"""Opens a channel into a workspace for a user's request, and wakes the workspace if it sleeps."""

import contextlib

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_controller.runtimes.interface import Service
from onggi_controller.sandbox.calls import CALL_SECONDS, UnansweredError, talking_to
from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import make_ready
from onggi_controller.store import (
    workspaces,
)
from onggi_controller.store.tables import Workspace


async def connect(context: Context, workspace: Workspace, service: Service) -> Channel:
    """Returns a channel into the workspace, which is woken if necessary."""
    with contextlib.suppress(UnansweredError):
        return await _dial(context, workspace, service)
    # The store said that it was ready, so the sandbox has only just stopped.
    await context.reconciler.recheck(workspace.sandbox_id)
    return await _dial(context, await context.store.read(workspaces.get, workspace.id), service)


async def call(
    context: Context,
    workspace: Workspace,
    service: Service,
    operation: str,
    arguments: Message,
    seconds: float = CALL_SECONDS,
) -> Message:
    with contextlib.closing(await connect(context, workspace, service)) as channel:
        async with talking_to(service, seconds):
            return await channel.call(operation, arguments)


async def _dial(context: Context, workspace: Workspace, service: Service) -> Channel:
    workspace = await make_ready(context, workspace)
    async with talking_to(service):
        channel = await context.runtime.dial(workspace.sandbox_id, service)
    with contextlib.ExitStack() as unless_in_use:
        unless_in_use.callback(channel.close)
        # The caller's row may be stale, and this sandbox may be running only to be archived.
        now = await context.store.read(workspaces.get, workspace.id)
        if (now.desired, now.observed) != ("running", "ready"):
            raise UnansweredError("the workspace has just stopped; try again")
        unless_in_use.pop_all()
    return channel
