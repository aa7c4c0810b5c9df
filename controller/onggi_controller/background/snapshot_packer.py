"""Packs the snapshots that are pending in the store, each in its own task and under a lease.

It works beside the reconciler and only reads from sandboxes. So a slow or failing storage neither
delays a workspace's changes nor fails it.
"""

import asyncio
import logging

from onggi_controller.errors import RefusedError
from onggi_controller.reconciler.lease import Leaseholder
from onggi_controller.reconciler.passes import NOW, SHORTLY, SOON, Again
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.reconciler.transfer_watch import while_wanted
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox import snapshot_streams, tabs
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.storage.manifest import Manifest
from onggi_controller.store import snapshot_attempts
from onggi_controller.store.database import Store
from onggi_controller.store.sandboxes import OvertakenError
from onggi_controller.store.tables import Snapshot, Workspace
from onggi_controller.store.text import as_text
from onggi_controller.tasks import cancel_all

MAX_ATTEMPTS = 5

log = logging.getLogger(__name__)


class SnapshotPacker:
    def __init__(self, store: Store, runtime: Runtime, reconciler: Reconciler) -> None:
        self._store, self._runtime, self._reconciler = store, runtime, reconciler
        self._storage = reconciler.storage
        self._leases = Leaseholder(store)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def adopt(self) -> None:
        for each in await self._store.read(snapshot_attempts.pending):
            if each not in self._tasks:
                self._tasks[each] = asyncio.create_task(self._work(each))

    async def close(self) -> None:
        await cancel_all(self._tasks.values())

    async def step(self, snapshot_id: str) -> Again:
        if not (found := await self._store.read(snapshot_attempts.with_source, snapshot_id)):
            return None
        snapshot, source = found
        if not (_obstacle(snapshot, source) or _can_be_packed(source)):
            self._reconciler.ensure(source.sandbox_id)
            return SHORTLY
        async with self._leases.holding(f"snapshot {snapshot_id}") as held:
            if not held:
                return SOON
            again = await self._attempt(snapshot, source)
        self._reconciler.nudge(source.sandbox_id)
        return again

    async def _work(self, snapshot_id: str) -> None:
        while True:
            try:
                again = await self.step(snapshot_id)
            except Exception:
                log.exception("packing snapshot %s failed", snapshot_id)
                again = SOON
            if again is None:
                del self._tasks[snapshot_id]
                return
            await asyncio.sleep(again)

    async def _attempt(self, seen: Snapshot, source: Workspace) -> Again:
        store = self._store
        if reason := _obstacle(seen, source):
            await store.write(snapshot_attempts.fail, seen, reason)
            return NOW
        if source.observed == "ready":
            await tabs.save(store, self._runtime, source)
        if not (snapshot := await store.write(snapshot_attempts.begin, seen)):
            return NOW
        try:
            manifest = await while_wanted(
                self._pack(snapshot, source),
                lambda: store.read(snapshot_attempts.current, snapshot),
            )
        except OvertakenError:
            return NOW
        except RefusedError as error:
            # A sandbox that is stopped during the pack can fail in any way, so that is retried.
            now = await store.read(snapshot_attempts.with_source, snapshot.id)
            disturbed = now and (now[1].desired, now[1].proven_instance) != (
                source.desired,
                source.proven_instance,
            )
            if disturbed or isinstance(error, UnansweredError):
                return SOON
            await store.write(snapshot_attempts.fail, snapshot, as_text(str(error)))
        else:
            await store.write(snapshot_attempts.finish, snapshot, manifest.size, manifest.sha256)
        return NOW

    async def _pack(self, snapshot: Snapshot, source: Workspace) -> Manifest:
        assert source.owner
        # The labels help an operator who still has the bucket but has lost the store.
        label = {"name": snapshot.name, "owner": source.owner.name}
        metadata = snapshot.contents | label | {"organization": source.owner.organization.name}
        written = await snapshot_streams.store(
            self._runtime, source.sandbox_id, self._storage, snapshot.key, metadata
        )
        return await snapshot_streams.verify(self._storage, snapshot.key, written.sha256)


def _obstacle(snapshot: Snapshot, source: Workspace) -> str:
    if source.desired == "deleted":
        return "its workspace was deleted before it was packed"
    if (source.desired, source.observed) == ("running", "failed"):
        return f"its workspace failed: {source.message}"
    if snapshot.attempts >= MAX_ATTEMPTS:
        return f"packing was interrupted {MAX_ATTEMPTS} times"
    return ""


def _can_be_packed(source: Workspace) -> bool:
    """A workspace that is stopping is packed after the stop, so an archive misses no write."""
    if source.desired == "running":
        return source.observed == "ready"
    return source.observed == "hibernated" and bool(source.proven_instance)
