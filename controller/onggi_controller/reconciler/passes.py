"""What the steps of a pass share."""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onggi_common.channel.framing import Message
from onggi_controller import metrics
from onggi_controller.crypto.vault import Vault
from onggi_controller.runtimes.interface import NoRoomForVolumeError, Runtime, Service, State
from onggi_controller.sandbox import egress_collector
from onggi_controller.sandbox import fence as fencing
from onggi_controller.sandbox.calls import call
from onggi_controller.sandbox.credentials import Handout, hand_out
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import purges, sandboxes
from onggi_controller.store.database import Store
from onggi_controller.store.tables.workspaces import Secret, Workspace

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

    async def record(self, **values: Any) -> None:
        before = self.workspace
        self.workspace = after = await self.store.write(sandboxes.record, before, **values)
        if after.observed != before.observed:
            about = {"workspace": after.id, "sandbox": after.sandbox_id, "status": after.observed}
            log.info("workspace %s is %s", after.id, after.observed, extra=about)
            if after.observed == "ready" and after.owner:
                metrics.START_SECONDS.observe(time.time() - after.starting_since)

    async def call(self, service: Service, operation: str, arguments: Message) -> Message:
        return await call(self.runtime, self.workspace.sandbox_id, service, operation, arguments)

    async def stop(self, **outcome: Any) -> None:
        if self.workspace.proven_instance:
            ids = (self.workspace.id, self.workspace.sandbox_id)
            await egress_collector.collect(self.store, self.runtime, *ids)
        # All that took a while, and a wake meanwhile must find its programs still running.
        await self.store.read(sandboxes.still_current, self.workspace)
        await self.runtime.stop(self.workspace.sandbox_id)
        if not self.workspace.has_volume:
            # A pass that made it may have been cut short, and no later one will say so.
            outcome["has_volume"] = await self._finds_volume()
        if self.workspace.install_phase == "open":
            outcome["install_phase"] = "unfinished"  # the window never opens twice
        elif self.workspace.install_phase == "closing":
            outcome["install_phase"] = "done"
        await self.record(proven_instance="", **outcome)

    async def create_volume(self) -> None:
        """The trash gives way to a workspace that lacks room, though not to a warm sandbox."""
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
            # Nothing can start it again, so this needs no lease. A sweep records that it is gone.
            await self.runtime.destroy(purged.sandbox_id)

    async def discard_volume(self, **outcome: Any) -> None:
        """Only while a snapshot has the files. The next volume gets a name that is new."""
        assert self.workspace.restore_from
        await self.runtime.destroy(self.workspace.sandbox_id)
        gone = {"has_volume": False, "spare_volume": False, "proven_instance": ""}
        await self.record(sandbox_id=str(uuid.uuid4()), **gone, **outcome)

    async def seal(self) -> None:
        """Fence the sandbox like a warm one, with no way out and no secret, and prove it."""
        nobodys = Workspace(spec={}, grants=[], git_hosts=[])
        closed = self.runtime.closed()
        fence = fencing.sidekick_configuration(nobodys, self.settings, self.own_port, closed)
        await self.call("sidekick", "configure", Handout().added_to(fence))
        await fencing.prove_fence(self.runtime, self.workspace.sandbox_id)

    def configuration(self) -> Message:
        closed = self.runtime.closed()
        fence = fencing.sidekick_configuration(self.workspace, self.settings, self.own_port, closed)
        return self.handout().added_to(fence)

    def handout(self) -> Handout:
        return hand_out(self.workspace, self.secrets, self.vault)

    async def _finds_volume(self) -> bool:
        seen = await self.runtime.observe(self.workspace.sandbox_id)
        if seen.state is State.UNKNOWN:
            raise OSError(seen.reason)
        return seen.state is not State.GONE
