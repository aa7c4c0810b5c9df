"""Keeps the warm pool as the operator has listed it."""

from collections import Counter

from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.runtimes.interface import Runtime, SandboxShape
from onggi_controller.runtimes.sizes import shape_of
from onggi_controller.settings import Settings
from onggi_controller.store import warm_pool
from onggi_controller.store.database import Store


class WarmPool:
    def __init__(
        self, store: Store, runtime: Runtime, reconciler: Reconciler, settings: Settings
    ) -> None:
        self._store, self._runtime, self._reconciler = store, runtime, reconciler
        self._wanted = Counter[SandboxShape]()
        for entry in settings.warm_pool:
            shape = shape_of({"resources": entry.to_spec()}, settings.defaults.to_spec())
            self._wanted[shape] += entry.count

    async def replenish(self) -> None:
        if self._wanted and await self._runtime.refusal():
            return
        for each in await self._store.write(
            warm_pool.replenish, self._wanted, self._runtime.edition()
        ):
            self._reconciler.nudge(each)

    async def empty(self) -> None:
        self._wanted = Counter()
        await self.replenish()
