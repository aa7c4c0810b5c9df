"""The parts of a running server that services and routes work with."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property

from onggi_controller.background.run_mirror import RunMirror
from onggi_controller.background.snapshot_packer import SnapshotPacker
from onggi_controller.background.trash_purger import TrashPurger
from onggi_controller.crypto.vault import Vault
from onggi_controller.errors import (
    ConflictError,
    UnavailableError,
)
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.reconciler.warm_pool import WarmPool
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.session_cache import SessionCache
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store.database import Store


@dataclass(frozen=True)
class Context:
    store: Store
    runtime: Runtime
    reconciler: Reconciler
    warm_pool: WarmPool
    settings: Settings
    vault: Vault
    session_cache: SessionCache = field(default_factory=SessionCache)
    # `onggi down` sets this, and from then on nothing may be created, woken or packed.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def run_mirror(self) -> RunMirror:
        return RunMirror(self.store, self.runtime, self.reconciler)

    @cached_property
    def packer(self) -> SnapshotPacker:
        return SnapshotPacker(self.store, self.runtime, self.reconciler)

    @cached_property
    def trash_purger(self) -> TrashPurger:
        return TrashPurger(self.store, self.runtime, self.reconciler, self.settings)

    @property
    def storage(self) -> Storage:
        return self.reconciler.storage

    def refuse_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise UnavailableError("the controller is stopping; try again")

    def refuse_if_unable_to_pack(self) -> None:
        self.refuse_if_stopping()
        if self.storage.refusal:
            raise ConflictError(self.storage.refusal)
