"""Deletes the stored objects that no snapshot needs, and the remains of interrupted writes."""

import asyncio
import logging
import time

from onggi_controller.errors import RefusedError
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import snapshot_attempts, snapshot_garbage
from onggi_controller.store.database import Store

_PAUSE_SECONDS, _SWEEP_SECONDS = 5.0, 3600.0

log = logging.getLogger(__name__)


async def collect_garbage(store: Store, storage: Storage) -> None:
    if await store.read(snapshot_attempts.expired):
        await store.write(snapshot_attempts.expire)
    for each in await store.read(snapshot_garbage.due):
        if not storage.is_writing(each.key):
            await storage.delete(each.key)
            await store.write(snapshot_garbage.deleted, each)


async def collect_garbage_forever(store: Store, storage: Storage) -> None:
    next_sweep, complaint = 0.0, ""
    while True:
        try:
            await collect_garbage(store, storage)
            if time.time() > next_sweep:
                await storage.sweep()
                next_sweep = time.time() + _SWEEP_SECONDS
            complaint = ""
        except RefusedError as error:
            if complaint != (complaint := str(error)):
                log.warning("old snapshots are not being deleted: %s", complaint)
        except Exception:
            log.exception("tidying the snapshot storage failed")
        await asyncio.sleep(_PAUSE_SECONDS)
