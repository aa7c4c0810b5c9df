"""Tells a workspace's viewers, on every replica, to list it again after the store has changed."""

import contextlib

from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import call
from onggi_controller.store.tables import Workspace

_PATIENCE_SECONDS = 2.0


async def tell_viewers(runtime: Runtime, workspace: Workspace) -> None:
    """Viewers that the worker cannot tell find out by polling."""
    if workspace.status == "ready":
        with contextlib.suppress(RefusedError):
            await call(runtime, workspace.sandbox_id, "worker", "announce", {}, _PATIENCE_SECONDS)
