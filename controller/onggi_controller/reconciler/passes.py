"""`Pass` holds one reconciler pass's view of a workspace, and the actions that its steps share."""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

from onggi_common.channel.framing import Message
from onggi_controller import metrics
from onggi_controller.crypto.vault import Vault
from onggi_controller.runtimes.interface import NoRoomForVolumeError, Runtime, Service, State
from onggi_controller.sandbox import egress_collector, fence
from onggi_controller.sandbox.calls import call
from onggi_controller.sandbox.credentials import Credentials, gather_credentials
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import purges, sandboxes
from onggi_controller.store.database import Store
from onggi_controller.store.sandboxes import Changes
from onggi_controller.store.states import Observed
from onggi_controller.store.tables import Secret, Workspace

# What a pass returns: the seconds until the next one, or None when all is as it should be.
Again = float | None
NOW, SHORTLY, SOON = 0.0, 0.1, 1.0

log = logging.getLogger(__name__)


@dataclass
class Pass:
    store: Store
    runtime: Runtime
    settings: Settings
    own_port: int
    vault: Vault
    storage: Storage
    workspace: Workspace
    secrets: Sequence[Secret]

    async def record(self, **changes: Unpack[Changes]) -> None:
        before = self.workspace
        self.workspace = after = await self.store.write(sandboxes.record, before, **changes)
        if after.observed != before.observed:
            about = {"workspace": after.id, "sandbox": after.sandbox_id, "status": after.observed}
            log.info("workspace %s is %s", after.id, after.observed, extra=about)
            if after.observed == "ready" and after.owner:
                metrics.START_SECONDS.observe(time.time() - after.starting_since)

    async def call(self, service: Service, operation: str, arguments: Message) -> Message:
        return await call(self.runtime, self.workspace.sandbox_id, service, operation, arguments)

    async def stop(self, **outcome: Unpack[Changes]) -> None:
        if self.workspace.proven_instance:
            ids = (self.workspace.id, self.workspace.sandbox_id)
            await egress_collector.collect(self.store, self.runtime, *ids)
        # The calls above take time. If the workspace was woken meanwhile, it must not be stopped.
        await self.store.read(sandboxes.still_current, self.workspace)
        await self.runtime.stop(self.workspace.sandbox_id)
        if not self.workspace.has_volume:
            # An interrupted pass may have created the volume without recording it.
            outcome["has_volume"] = await self._finds_volume()
        if self.workspace.install_phase == "open":
            outcome["install_phase"] = "unfinished"  # the window never opens twice
        elif self.workspace.install_phase == "closing":
            outcome["install_phase"] = "done"
        outcome["proven_instance"] = ""
        await self.record(**outcome)

    async def create_volume(self) -> None:
        """Purges the trash if a workspace's volume lacks room, but never for a warm sandbox."""
        while True:
            try:
                await self.runtime.create_volume(self.workspace.sandbox_id, self.workspace.shape)
                return await self.record(has_volume=True)
            except NoRoomForVolumeError as error:
                if not self.workspace.owner:
                    raise
                await self.store.read(sandboxes.still_current, self.workspace)
                if not (purged := await self.store.write(purges.free_volume, error.lacking_bytes)):
                    raise
            # A purged sandbox never starts again, so this needs no lease. A sweep records its end.
            await self.runtime.destroy(purged.sandbox_id)

    async def discard_volume(self, observed: Observed) -> None:
        """Destroys a volume whose files are in a snapshot. The next volume gets a new name."""
        assert self.workspace.restore_from
        await self.runtime.destroy(self.workspace.sandbox_id)
        await self.record(
            observed=observed,
            message="",
            sandbox_id=str(uuid.uuid4()),
            has_volume=False,
            spare_volume=False,
            proven_instance="",
        )

    async def cut_off_network(self) -> None:
        """Configures the sandbox with no egress and no secrets, and proves its fence."""
        unowned = Workspace(spec={}, grants=[], git_hosts=[])
        closed = self.runtime.closed()
        rules = fence.sidekick_configuration(unowned, self.settings, self.own_port, closed)
        await self.call("sidekick", "configure", Credentials().added_to(rules))
        await fence.prove_fence(self.runtime, self.workspace.sandbox_id)

    def configuration(self) -> Message:
        closed = self.runtime.closed()
        rules = fence.sidekick_configuration(self.workspace, self.settings, self.own_port, closed)
        return self.credentials().added_to(rules)

    def credentials(self) -> Credentials:
        return gather_credentials(self.workspace, self.secrets, self.vault)

    async def _finds_volume(self) -> bool:
        seen = await self.runtime.observe(self.workspace.sandbox_id)
        if seen.state is State.UNKNOWN:
            raise OSError(seen.reason)
        return seen.state is not State.GONE
