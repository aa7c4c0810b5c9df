"""What owners ask of workspaces: each request changes the store, then tells the reconciler."""

import asyncio
import contextlib
from dataclasses import asdict, dataclass, field
from functools import cached_property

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
from onggi_controller.reconciler.warming import Warmer
from onggi_controller.runs.following import Follower
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.sessions.recent import RecentReports
from onggi_controller.settings import Settings
from onggi_controller.sizing import shape_of
from onggi_controller.store import organizations, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import User, Workspace
from onggi_controller.vault import Vault
from onggi_schema.api.native import NewWorkspace
from onggi_schema.template import Template

_DELETE_SECONDS = 20.0


@dataclass(frozen=True)
class Lifecycle:
    store: Store
    runtime: Runtime
    reconciler: Reconciler
    warmer: Warmer
    settings: Settings
    vault: Vault
    recent_reports: RecentReports = field(default_factory=RecentReports)
    _going_down: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def follower(self) -> Follower:
        return Follower(self.store, self.runtime, self.reconciler)

    async def create(
        self, workspace_id: str, owner: User, wanted: NewWorkspace, *, unique_name: bool
    ) -> Workspace:
        self._refuse_if_going_down()
        if refusal := await self.runtime.refusal():
            raise NoRoomError(refusal)
        spec = (wanted.spec or Template()).to_spec()
        if name := wanted.template_name:
            spec = (await self.store.read(organizations.template, owner.organization_id, name)).spec
        shape = shape_of(spec, owner.organization.defaults, self.settings.defaults.to_spec())
        workspace = Workspace(
            id=workspace_id,
            name=wanted.name,
            directory=wanted.directory,
            spec=spec,
            tags=wanted.tags,
            agent_dependencies=list(wanted.agent_dependencies),
            **asdict(shape),
        )
        workspace = await self.store.write(
            workspaces.create, owner.id, workspace, unique_name=unique_name
        )
        self.reconciler.nudge(workspace.sandbox_id)
        if workspace.has_volume:
            await self.warmer.replenish()
        return workspace

    async def wake(self, workspace: Workspace, seconds: float) -> Workspace:
        """Start it if it sleeps or has failed, and wait a while for the outcome."""
        if workspace.status == "ready" and workspace.settled:
            return workspace
        self._refuse_if_going_down()
        await self.store.write(workspaces.wake, workspace.id)
        return await self.reconciler.settled(workspace, seconds)

    async def hibernate(
        self, workspace: Workspace, reason: str, *, if_generation: int | None = None
    ) -> Workspace:
        """Have it stopped, unless it has changed since `if_generation`. Does not wait."""
        workspace = await self.store.write(
            workspaces.hibernate, workspace.id, reason, if_generation
        )
        self.reconciler.nudge(workspace.sandbox_id)
        return workspace

    async def make_ready(self, workspace: Workspace) -> None:
        longest = 2 * self.settings.start_timeout + self.settings.install_timeout
        workspace = await self.wake(workspace, longest)
        if workspace.status == "failed":
            raise WorkspaceFaultError(f"the workspace failed to start: {workspace.message}")
        if workspace.status != "ready" or not workspace.settled:
            raise UnavailableError(f"the workspace is {workspace.status}; try again")

    async def connect(self, workspace: Workspace, service: Service) -> Channel:
        """A channel into the workspace, which is woken if need be."""
        with contextlib.suppress(UnansweredError):
            return await self._dial(workspace, service)
        # The store said ready, so the sandbox has only just gone.
        await self.reconciler.recheck(workspace.sandbox_id)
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
        workspace = await self.store.write(
            workspaces.delete, workspace_id, user_id, only_unused=only_unused
        )
        self.reconciler.nudge(workspace.sandbox_id)
        with contextlib.suppress(NotFoundError):
            await self.reconciler.settled(workspace, _DELETE_SECONDS)

    async def hibernate_all(self) -> None:
        """For a controller that is about to stop: from here on it starts nothing."""
        self._going_down.set()
        await self.warmer.empty()
        await self.store.write(workspaces.hibernate_all, "Stopped by `onggi down`.")
        if not await self.reconciler.sweep(self.settings.start_timeout):
            self._going_down.clear()
            raise UnavailableError("some workspaces did not stop; the controller's log says why")

    async def _dial(self, workspace: Workspace, service: Service) -> Channel:
        await self.make_ready(workspace)
        async with talking_to(service):
            return await self.runtime.dial(workspace.sandbox_id, service)

    def _refuse_if_going_down(self) -> None:
        if self._going_down.is_set():
            raise UnavailableError("the controller is stopping; try again")
