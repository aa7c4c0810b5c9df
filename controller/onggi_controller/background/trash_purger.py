"""Purges workspaces from the trash when they expire, or when the server's disk is low."""

import asyncio
import contextlib
import time

from sqlalchemy import true

from onggi_controller.background.snapshot_collector import collect_garbage
from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.settings import DAY_SECONDS, Settings
from onggi_controller.store import purges, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace
from onggi_controller.tasks import repeat

_STOP_SECONDS = 20.0
_LOOK_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 600.0


class TrashPurger:
    def __init__(
        self, store: Store, runtime: Runtime, reconciler: Reconciler, settings: Settings
    ) -> None:
        self._store, self._runtime, self._reconciler = store, runtime, reconciler
        self._kept_seconds = settings.trash_days * DAY_SECONDS
        # An archive uses the disk too, if snapshots are kept in the state directory.
        self._on_disk = Workspace.has_volume.is_(True) if settings.snapshot_storage else true()
        self._making_room = asyncio.Lock()

    def purge_time(self, workspace: Workspace) -> float:
        assert workspace.deleted_at
        return workspace.deleted_at + self._kept_seconds

    async def forever(self) -> None:
        pause = min(max(self._kept_seconds / 20, _LOOK_SECONDS), _LONGEST_PAUSE_SECONDS)
        complaint = "emptying the trash failed"
        await asyncio.gather(
            repeat(self.expire, pause, complaint),
            repeat(self._free_space, _LOOK_SECONDS, complaint),
        )

    async def expire(self) -> None:
        """Purges the expired workspaces, and has the reconciler destroy all that are purged."""
        cutoff = time.time() - self._kept_seconds
        while await self._store.read(purges.expired, cutoff):
            await self._store.write(purges.expire, cutoff)
        await self.destroy_purged()

    async def destroy_purged(self) -> None:
        """Has purged workspaces destroyed. Call it after a write that may have purged some."""
        for each in await self._store.read(purges.under_way):
            self._reconciler.ensure(each.sandbox_id)

    async def make_room(self) -> None:
        """Purges one workspace at a time, so that no more are lost than the disk needs."""
        async with self._making_room:
            while self._runtime.lacks_disk():
                candidate = await self._store.read(purges.next_to_go, self._on_disk)
                # The workspaces that are already being destroyed may free enough.
                if not (candidate and await self._all_destroyed()):
                    return
                if self._runtime.lacks_disk():
                    await self._store.write(purges.purge_next, "the server's disk", self._on_disk)
                    await self._all_destroyed()

    async def wait_for(self, workspace: Workspace) -> None:
        """Waits a limited time until the workspace has stopped, or is gone if it was purged."""
        self._reconciler.nudge(workspace.sandbox_id)
        with contextlib.suppress(NotFoundError):
            await self._reconciler.settled(workspace, _STOP_SECONDS, workspaces.undestroyed)

    async def _all_destroyed(self) -> bool:
        leaving = await self._store.read(purges.under_way)
        await asyncio.gather(*map(self.wait_for, leaving))
        if any(each.restore_from for each in leaving):
            with contextlib.suppress(RefusedError):  # the snapshot collector logs the problem
                await collect_garbage(self._store, self._reconciler.storage)
        left = {each.id for each in await self._store.read(purges.under_way)}
        return left.isdisjoint(each.id for each in leaving)

    async def _free_space(self) -> None:
        await self.make_room()
        if self._store.owes_scrub:
            await self._store.scrub()
