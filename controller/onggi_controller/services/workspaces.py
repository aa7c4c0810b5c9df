"""What owners ask of workspaces: each request changes the store, then tells the reconciler."""

import asyncio
import contextlib
from dataclasses import asdict, dataclass, field
from functools import cached_property

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_controller.background.run_mirror import Follower
from onggi_controller.background.snapshot_packer import Packer
from onggi_controller.background.trash_purger import Emptier
from onggi_controller.crypto.vault import Vault
from onggi_controller.errors import (
    ConflictError,
    NoRoomError,
    UnavailableError,
    WorkspaceFaultError,
)
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.reconciler.warm_pool import Warmer
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.runtimes.sizes import shape_of
from onggi_controller.sandbox.calls import CALL_SECONDS, UnansweredError, talking_to
from onggi_controller.sandbox.session_cache import RecentReports
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import (
    activity,
    forks,
    organizations,
    snapshot_attempts,
    snapshots,
    trash,
    workspaces,
)
from onggi_controller.store.database import Store
from onggi_controller.store.tables.snapshots import Snapshot
from onggi_controller.store.tables.workspaces import User, Workspace
from onggi_schema.api.native import NewWorkspace
from onggi_schema.api.snapshots import NewSnapshot
from onggi_schema.template import Template


def _is_up(workspace: Workspace) -> bool:
    return workspace.status == "ready" and workspace.settled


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

    @cached_property
    def packer(self) -> Packer:
        return Packer(self.store, self.runtime, self.reconciler)

    @cached_property
    def emptier(self) -> Emptier:
        return Emptier(self.store, self.runtime, self.reconciler, self.settings)

    @property
    def storage(self) -> Storage:
        return self.reconciler.storage

    async def create(
        self, workspace_id: str, owner: User, wanted: NewWorkspace, *, unique_name: bool
    ) -> Workspace:
        self._refuse_if_going_down()
        await self.emptier.make_room()
        if refusal := await self.runtime.refusal():
            raise NoRoomError(refusal)
        if wanted.from_snapshot or wanted.from_workspace:
            workspace = await self._fork(workspace_id, owner, wanted)
        else:
            workspace = await self._create_empty(workspace_id, owner, wanted, unique_name)
        self.reconciler.nudge(workspace.sandbox_id)
        await self.emptier.hasten()
        if workspace.has_volume:
            await self.warmer.replenish()
        return workspace

    async def _fork(self, workspace_id: str, owner: User, wanted: NewWorkspace) -> Workspace:
        self._refuse_to_pack()
        defaults = self.settings.defaults.to_spec()
        fork = await self.store.write(
            forks.create, workspace_id, owner.id, wanted, defaults, self.vault
        )
        await self.packer.adopt()
        return fork

    async def _create_empty(
        self, workspace_id: str, owner: User, wanted: NewWorkspace, unique_name: bool
    ) -> Workspace:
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
        return await self.store.write(
            workspaces.create, owner.id, workspace, unique_name=unique_name
        )

    async def wake(self, workspace: Workspace, seconds: float) -> Workspace:
        """Start it if it sleeps or has failed, and wait a while for the outcome."""
        if _is_up(workspace):
            noted = activity.was_just_used(workspace, self.settings.idle_timeout)
            if not (noted or self._going_down.is_set()):
                with contextlib.suppress(UnavailableError):  # a full disk must lock nobody out
                    workspace = await self.store.write(activity.use, workspace.id)
            if _is_up(workspace):
                return workspace
        self._refuse_if_going_down()
        if workspace.restore_from and workspace.observed != "starting":
            await self.store.write(forks.retry, workspace.id)
            await self.packer.adopt()
        workspace = await self.store.write(activity.use, workspace.id)
        self.reconciler.nudge(workspace.sandbox_id)
        return await self.reconciler.settled(workspace, seconds)

    async def hibernate(self, workspace: Workspace, reason: str) -> Workspace:
        """Have it stopped. Does not wait."""
        workspace = await self.store.write(workspaces.hibernate, workspace.id, reason)
        self.reconciler.nudge(workspace.sandbox_id)
        return workspace

    async def archive(self, workspace: Workspace, *, if_generation: int | None = None) -> Workspace:
        """Have it stopped, and its volume replaced by a snapshot. Does not wait."""
        self._refuse_to_pack()
        workspace = await self.store.write(snapshots.archive, workspace.id, if_generation)
        self.reconciler.nudge(workspace.sandbox_id)
        await self.packer.adopt()
        return workspace

    async def snapshot(self, snapshot_id: str, user_id: str, wanted: NewSnapshot) -> Snapshot:
        """Have it taken, which leaves the workspace as it is. Does not wait."""
        self._refuse_to_pack()
        snapshot = await self.store.write(
            snapshots.take, snapshot_id, user_id, wanted.workspace, wanted.name
        )
        await self.packer.adopt()
        return snapshot

    async def make_ready(self, workspace: Workspace) -> Workspace:
        """Gives it as it is now: one that was archived has a new sandbox."""
        longest = 2 * self.settings.start_timeout + self.settings.install_timeout
        workspace = await self.wake(workspace, longest)
        if workspace.status == "failed":
            raise WorkspaceFaultError(f"the workspace failed to start: {workspace.message}")
        if not _is_up(workspace):
            raise UnavailableError(f"the workspace is {workspace.status}; try again")
        return workspace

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

    async def delete(
        self, workspace_id: str, user_id: str, *, disposable: bool = False
    ) -> Workspace | None:
        """Move it to the trash, and wait a while for it to stop. Gives it if it is still there."""
        workspace = await self.store.write(trash.put, workspace_id, user_id, disposable=disposable)
        await self.emptier.expire()
        await self.emptier.wait_for(workspace)
        await self.emptier.make_room()
        return await self.store.read(trash.find, workspace_id, user_id)

    async def purge(self, workspace_id: str, user_id: str, *, only_unused: bool) -> None:
        """Have it destroyed, and wait a while for it to go."""
        await self.emptier.wait_for(
            await self.store.write(trash.purge, workspace_id, user_id, only_unused=only_unused)
        )
        await self.store.scrub()

    async def hibernate_all(self) -> None:
        """For a controller that is about to stop: from here on it starts nothing."""
        self._going_down.set()
        await self.warmer.empty()
        await self.store.write(
            snapshot_attempts.fail_all, "the controller was stopped by `onggi down`"
        )
        await self.store.write(workspaces.hibernate_all, "Stopped by `onggi down`.")
        if not await self.reconciler.sweep(self.settings.start_timeout):
            self._going_down.clear()
            raise UnavailableError("some workspaces did not stop; the controller's log says why")

    async def _dial(self, workspace: Workspace, service: Service) -> Channel:
        workspace = await self.make_ready(workspace)
        async with talking_to(service):
            channel = await self.runtime.dial(workspace.sandbox_id, service)
        with contextlib.ExitStack() as unless_in_use:
            unless_in_use.callback(channel.close)
            # A caller's row may be old, and what answered may be up only to be archived.
            now = await self.store.read(workspaces.get, workspace.id)
            if (now.desired, now.observed) != ("running", "ready"):
                raise UnansweredError("the workspace has just stopped; try again")
            unless_in_use.pop_all()
        return channel

    def _refuse_to_pack(self) -> None:
        self._refuse_if_going_down()
        if self.storage.refusal:
            raise ConflictError(self.storage.refusal)

    def _refuse_if_going_down(self) -> None:
        if self._going_down.is_set():
            raise UnavailableError("the controller is stopping; try again")
