"""What the steps of a pass share."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from onggi_common.channel.framing import Message
from onggi_controller import fencing, metrics
from onggi_controller.calling import call
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.settings import Settings
from onggi_controller.store import observing
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace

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
    workspace: Workspace

    async def record(self, **values: Any) -> None:
        before = self.workspace
        self.workspace = after = await self.store.write(observing.record, before, **values)
        if after.observed != before.observed:
            about = {"workspace": after.id, "sandbox": after.sandbox_id, "status": after.observed}
            log.info("workspace %s is %s", after.id, after.observed, extra=about)
            if after.observed == "ready" and after.owner:
                metrics.START_SECONDS.observe(time.time() - after.starting_since)

    async def call(self, service: Service, operation: str, arguments: Message) -> Message:
        return await call(self.runtime, self.workspace.sandbox_id, service, operation, arguments)

    async def stop(self, **outcome: Any) -> None:
        await self.runtime.stop(self.workspace.sandbox_id)
        if self.workspace.install_phase == "open":
            outcome["install_phase"] = "unfinished"  # the window never opens twice
        elif self.workspace.install_phase == "closing":
            outcome["install_phase"] = "done"
        await self.record(proven_instance="", **outcome)

    def configuration(self) -> Message:
        closed = self.runtime.closed()
        return fencing.sidekick_configuration(self.workspace, self.settings, self.own_port, closed)
