"""What owners ask of workspaces: each request changes the store, then tells the reconciler."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_controller.calling import CALL_SECONDS, UnansweredError, talking_to
from onggi_controller.errors import (
    NoRoomError,
    NotFoundError,
    UnavailableError,
    WorkspaceFaultError,
)
from onggi_controller.reconciler.scheduling import Reconciler
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.settings import Settings
from onggi_controller.store import workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace
from onggi_schema.api.native import NewWorkspace
from onggi_schema.quantities import to_bytes, to_millis
from onggi_schema.template import Template

_BUILT_IN_RESOURCES = {"cpu": "500m", "memory": "4Gi", "pvcSize": "20Gi"}
_LARGEST_AMOUNT = 2**63 - 1
_DELETE_SECONDS = 20.0


@dataclass(frozen=True)
class Lifecycle:
    store: Store
    runtime: Runtime
    reconciler: Reconciler
    settings: Settings
    _going_down: asyncio.Event = field(default_factory=asyncio.Event)

    async def create(
        self, workspace_id: str, owner_id: str, wanted: NewWorkspace, *, unique_name: bool
    ) -> Workspace:
        self._refuse_if_going_down()
        if refusal := await self.runtime.refusal():
            raise NoRoomError(refusal)
        spec = (wanted.spec or Template()).to_spec()
        resources = (
            _BUILT_IN_RESOURCES
            | self.settings.defaults.to_spec().get("resources", {})
            | spec.get("resources", {})
        )
        workspace = Workspace(
            id=workspace_id,
            owner_id=owner_id,
            name=wanted.name,
            directory=wanted.directory,
            spec=spec,
            cpu_millicores=min(to_millis(resources["cpu"]), _LARGEST_AMOUNT),
            memory_bytes=min(to_bytes(resources["memory"]), _LARGEST_AMOUNT),
            disk_bytes=min(to_bytes(resources["pvcSize"]), _LARGEST_AMOUNT),
        )
        workspace = await self.store.write(workspaces.create, workspace, unique_name=unique_name)
        self.reconciler.nudge(workspace_id)
        return workspace

    async def wake(self, workspace: Workspace, seconds: float) -> Workspace:
        """Start it if it sleeps or has failed, and wait a while for the outcome."""
        if workspace.status == "ready" and workspace.settled:
            return workspace
        self._refuse_if_going_down()
        await self.store.write(workspaces.wake, workspace.id)
        self.reconciler.nudge(workspace.id)
        return await self.reconciler.settled(workspace.id, seconds)

    async def make_ready(self, workspace: Workspace) -> None:
        workspace = await self.wake(workspace, self.settings.start_timeout + CALL_SECONDS)
        if workspace.status == "failed":
            raise WorkspaceFaultError(f"the workspace failed to start: {workspace.message}")
        if workspace.status != "ready" or not workspace.settled:
            raise UnavailableError(f"the workspace is {workspace.status}; try again")

    async def connect(self, workspace: Workspace, service: Service) -> Channel:
        """A channel into the workspace, which is woken if need be."""
        with contextlib.suppress(UnansweredError):
            return await self._dial(workspace, service)
        # The store said ready, so the sandbox has only just gone.
        await self.reconciler.recheck(workspace.id)
        return await self._dial(await self.store.read(workspaces.get, workspace.id), service)

    async def call(
        self,
        workspace: Workspace,
        service: Service,
        operation: str,
        arguments: Message,
        seconds: float = CALL_SECONDS,
    ) -> Message:
        with contextlib.closing(await self.connect(workspace, service)) as channel:
            async with talking_to(service, seconds):
                return await channel.call(operation, arguments)

    async def delete(self, workspace_id: str, user_id: str, *, only_unused: bool = False) -> None:
        """Mark it for deletion, and wait a while for it to go."""
        await self.store.write(workspaces.delete, workspace_id, user_id, only_unused=only_unused)
        self.reconciler.nudge(workspace_id)
        with contextlib.suppress(NotFoundError):
            await self.reconciler.settled(workspace_id, _DELETE_SECONDS)

    async def hibernate_all(self) -> None:
        """For a controller that is about to stop: from here on it starts nothing."""
        self._going_down.set()
        await self.store.write(workspaces.hibernate_all, "stopped by `onggi down`")
        if not await self.reconciler.sweep(self.settings.start_timeout):
            self._going_down.clear()
            raise UnavailableError("some workspaces did not stop; the controller's log says why")

    async def _dial(self, workspace: Workspace, service: Service) -> Channel:
        await self.make_ready(workspace)
        async with talking_to(service):
            return await self.runtime.dial(workspace.id, service)

    def _refuse_if_going_down(self) -> None:
        if self._going_down.is_set():
            raise UnavailableError("the controller is stopping; try again")
