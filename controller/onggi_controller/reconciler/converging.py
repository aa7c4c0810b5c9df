"""One pass over one workspace: compare the store with the runtime, and take the next step.

A pass keeps nothing in memory and every step can be repeated, so a crash at any line is mended
by the next pass. A volume is deleted only when the store says so, and made only once.
"""

import hashlib
import json
import time
from dataclasses import dataclass
from typing import Any

from onggi_controller import fencing
from onggi_controller.calling import UnansweredError, call
from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import (
    Observation,
    Runtime,
    RuntimeFailedError,
    Shape,
    State,
)
from onggi_controller.settings import Settings
from onggi_controller.store import observing, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace

MAX_START_ATTEMPTS = 3

# What a pass returns: the seconds until the next one, or None when all is as it should be.
Again = float | None
_NOW, _SOON = 0.0, 1.0


@dataclass(frozen=True)
class Converger:
    store: Store
    runtime: Runtime
    settings: Settings
    own_port: int

    async def converge(self, workspace_id: str) -> Again:
        workspace = await self.store.read(workspaces.find, workspace_id)
        if not workspace or workspace.observed == "deleted":
            return None
        try:
            if workspace.desired == "deleted":
                await self.runtime.destroy(workspace.id)
                await self._record(workspace, observed="deleted")
            elif workspace.desired == "hibernated":
                await self._stop(workspace, observed="hibernated")
            elif workspace.observed != "failed":
                return await self._run_or_fail(workspace)
        except observing.OvertakenError:
            return _NOW
        return None

    async def _run_or_fail(self, workspace: Workspace) -> Again:
        try:
            return await self._run(workspace)
        except RuntimeFailedError as error:
            await self._stop(workspace, observed="failed", message=str(error))
            return None

    async def _run(self, workspace: Workspace) -> Again:
        shape = Shape(workspace.cpu_millicores, workspace.memory_bytes, workspace.disk_bytes)
        if not workspace.has_volume:
            await self.runtime.create_volume(workspace.id, shape)
            workspace = await self._record(workspace, has_volume=True)
        seen = await self.runtime.observe(workspace.id)
        match seen.state:
            case State.UNKNOWN:
                return _SOON
            case State.GONE:
                raise RuntimeFailedError(
                    "its volume is missing; restore it from a backup, or delete the workspace"
                )
            case State.RUNNING:
                return await self._make_ready(workspace, seen)
            case _ if workspace.observed == "ready":
                await self._note_loss(workspace, seen)
                return _NOW
            case State.STARTING:
                return await self._wait(workspace, seen.reason)
        if workspace.start_attempts >= MAX_START_ATTEMPTS:
            raise RuntimeFailedError(seen.reason or "it stopped as soon as it had started")
        await self._record(workspace, start_attempts=workspace.start_attempts + 1)
        await self.runtime.start(workspace.id, shape)
        return _NOW

    async def _note_loss(self, workspace: Workspace, seen: Observation) -> None:
        if seen.rebooted:
            asleep = {"desired": "hibernated", "observed": "hibernated"}
            await self._stop(workspace, message="the machine was restarted", **asleep)
            return
        await self._record(
            workspace,
            observed="starting",
            message=seen.reason,
            starting_since=time.time(),
            start_attempts=0,
            proven_instance="",
        )

    async def _wait(self, workspace: Workspace, reason: str) -> Again:
        if time.time() - workspace.starting_since > self.settings.start_timeout:
            waited = f"it did not start within {self.settings.start_timeout:g} s"
            raise RuntimeFailedError(f"{waited}: {reason}" if reason else waited)
        if reason and reason != workspace.message:
            await self._record(workspace, message=reason)
        return _SOON

    async def _make_ready(self, workspace: Workspace, seen: Observation) -> Again:
        proven = seen.instance == workspace.proven_instance
        if workspace.observed == "ready" and not proven:
            await self._note_loss(workspace, seen)
            return _NOW
        configuration = fencing.sidekick_configuration(workspace, self.settings, self.own_port)
        digest = hashlib.sha256(json.dumps(configuration).encode()).hexdigest()
        if proven and workspace.settled and digest == workspace.configuration_digest:
            return None
        try:
            await call(self.runtime, workspace.id, "sidekick", "configure", configuration)
            if not proven:
                await fencing.prove_fence(self.runtime, workspace.id)
        except RefusedError as error:
            if workspace.observed == "ready":
                return _SOON  # never end a user's programs because the sidekick is slow
            if isinstance(error, UnansweredError):
                return await self._wait(workspace, str(error))
            raise RuntimeFailedError(str(error)) from None
        await self._record(
            workspace,
            observed="ready",
            message="",
            proven_instance=seen.instance,
            configuration_digest=digest,
        )
        return None

    async def _stop(self, workspace: Workspace, **outcome: Any) -> None:
        await self.runtime.stop(workspace.id)
        await self._record(workspace, proven_instance="", **outcome)

    async def _record(self, workspace: Workspace, **values: Any) -> Workspace:
        return await self.store.write(observing.record, workspace, **values)
