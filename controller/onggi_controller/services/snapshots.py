"""Takes in a snapshot that another server exported. All of it is the sender's word."""

import contextlib
import time
from collections.abc import AsyncIterable, AsyncIterator

from onggi_controller.errors import RefusedError
from onggi_controller.sandbox import snapshot_streams
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import snapshot_attempts, snapshots
from onggi_controller.store.database import Store
from onggi_controller.store.snapshot_contents import imported
from onggi_controller.store.tables.snapshots import Snapshot

_TOUCH_SECONDS = snapshot_attempts.ABANDONED_SECONDS / 20


async def take_in(
    store: Store,
    storage: Storage,
    snapshot_id: str,
    user_id: str,
    name: str | None,
    chunks: AsyncIterable[bytes],
) -> Snapshot:
    snapshot = await store.write(snapshots.begin_import, snapshot_id, user_id)

    async def showing_life() -> AsyncIterator[bytes]:
        touched = time.monotonic()
        async for chunk in chunks:
            if time.monotonic() - touched > _TOUCH_SECONDS:
                await store.write(snapshot_attempts.touch, snapshot)
                touched = time.monotonic()
            yield chunk

    try:
        manifest = await snapshot_streams.receive(storage, snapshot.key, showing_life())
        snapshot.contents = (contents := imported(manifest.metadata)).model_dump(mode="json")
        name = name or contents.workspace_name or "imported"
        return await store.write(snapshot_attempts.finish_import, snapshot, name, manifest)
    except Exception:
        with contextlib.suppress(RefusedError):  # then it expires
            await store.write(snapshot_attempts.abandon, snapshot)
        raise
