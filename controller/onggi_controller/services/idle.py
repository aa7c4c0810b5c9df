"""Asks each running workspace what it is doing, and hibernates the idle ones.

Nothing is kept in memory, so any number of replicas may do this, and a restart resets no clock.
"""

import asyncio
import contextlib
import logging
import math
import time

from onggi_controller.errors import RefusedError
from onggi_controller.reconciler.idle_check import idle_reason, keep_processes
from onggi_controller.sandbox.activity import ask_both
from onggi_controller.services.context import Context
from onggi_controller.store import activity
from onggi_controller.store.tables import Workspace

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 15.0
_MOST_AT_ONCE = 50

log = logging.getLogger(__name__)


async def check_idle_forever(context: Context) -> None:
    # Even with no timeout the check runs, because listings show what keeps a workspace awake.
    timeout = context.settings.idle_timeout or math.inf
    slots = asyncio.Semaphore(_MOST_AT_ONCE)
    # A workspace that has not answered the last check is skipped, so it delays no other.
    checking: set[str] = set()

    async def in_turn(workspace: Workspace) -> None:
        try:
            async with slots:
                await check_idle(context, workspace)
        except RefusedError:  # it was deleted, or the store is down and has logged why
            pass
        except Exception:
            log.exception("the activity of workspace %s was not judged", workspace.id)
        finally:
            checking.remove(workspace.id)

    async with asyncio.TaskGroup() as tasks:
        while True:
            await asyncio.sleep(
                min(max(timeout / 5, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            )
            with contextlib.suppress(RefusedError):
                for workspace in await context.store.read(activity.awake):
                    if workspace.id not in checking:
                        checking.add(workspace.id)
                        tasks.create_task(in_turn(workspace))


async def check_idle(context: Context, workspace: Workspace) -> None:
    report = await ask_both(context.runtime, workspace.sandbox_id)
    if report.holds != workspace.held_awake_by:
        await context.store.write(activity.set_holds, workspace.id, report.holds)
    # A reboot stops it without a last check, so they are stored now.
    await keep_processes(context.store, workspace, report)
    timeout = context.settings.idle_timeout
    if timeout and min(report.idle_seconds, time.time() - workspace.last_active_at) >= timeout:
        await context.store.write(activity.hibernate_if_unused, workspace, idle_reason(timeout))
        context.reconciler.nudge(workspace.sandbox_id)
