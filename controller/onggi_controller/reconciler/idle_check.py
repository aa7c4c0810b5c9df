"""The reconciler's last check before it stops an idle workspace.

A request through the controller cancels the stop in the store. This check catches activity on a
connection that was already open, and work that began inside the sandbox.
"""

import contextlib

from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.sandbox.activity import ActivityReport, ask
from onggi_controller.settings import Settings
from onggi_controller.store import activity
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace

_IDLE = "Idle for "
_PROCESSES_SECONDS = 3.0
_SERVICES: tuple[Service, ...] = ("sidekick", "worker")


def idle_reason(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds % size == 0:
            return f"{_IDLE}{seconds / size:g} {unit}."
    return f"{_IDLE}{seconds:g} s."


async def keep_processes(store: Store, workspace: Workspace, report: ActivityReport) -> None:
    """Stores the running processes, so that the next wake can list those that the stop ended."""
    if report.processes is not None and report.processes != workspace.processes:
        await store.write(activity.set_processes, workspace.id, report.processes)


async def note_processes(store: Store, runtime: Runtime, workspace: Workspace) -> None:
    """Asks the worker for its processes. Call this just before any stop."""
    with contextlib.suppress(RefusedError):
        report = await ask(runtime, workspace.sandbox_id, "worker", _PROCESSES_SECONDS)
        await keep_processes(store, workspace, report)


async def cancel_stop_if_in_use(
    store: Store, runtime: Runtime, settings: Settings, workspace: Workspace
) -> bool:
    if workspace.observed != "ready" or not workspace.last_stop.startswith(_IDLE):
        return False
    for service in _SERVICES:
        # A missing answer does not cancel the stop, since an earlier pass may have stopped it.
        with contextlib.suppress(RefusedError):
            report = await ask(runtime, workspace.sandbox_id, service)
            if report.idle_seconds < settings.idle_timeout:
                await store.write(activity.take_back, workspace)
                return True
    return False
