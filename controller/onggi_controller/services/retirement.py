"""Archives or deletes long-hibernated workspaces. It does nothing unless the operator asks."""

import asyncio
import contextlib
import logging
import time

from onggi_controller.errors import RefusedError
from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import archive
from onggi_controller.settings import DAY_SECONDS
from onggi_controller.store import activity

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 600.0
# Each archive starts a sandbox to pack it, so a backlog is worked off a few at a time.
_MOST_ARCHIVES, _MOST_DELETES = 10, 100

log = logging.getLogger(__name__)


async def retire_forever(context: Context) -> None:
    settings = context.settings
    if not (days := [d for d in (settings.archive_after_days, settings.delete_after_days) if d]):
        return
    pause = min(max(min(days) * DAY_SECONDS / 5, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
    while True:
        # First, so that whoever started the controller to use a workspace can still wake it.
        await asyncio.sleep(pause)
        try:
            await retire(context, time.time())
        except Exception:
            log.exception("retiring hibernated workspaces failed")


async def retire(context: Context, now: float) -> None:
    store = context.store
    if days := context.settings.delete_after_days:
        cutoff = now - days * DAY_SECONDS
        for sandbox_id in await store.write(activity.delete_asleep, cutoff, _MOST_DELETES):
            context.reconciler.nudge(sandbox_id)
    if days := context.settings.archive_after_days:
        cutoff = now - days * DAY_SECONDS
        for workspace in await store.read(activity.due_for_archive, cutoff, _MOST_ARCHIVES):
            with contextlib.suppress(RefusedError):  # deleted meanwhile, or never started
                await archive(context, workspace, if_generation=workspace.generation)
