"""Takes and imports snapshots for their owners."""

import contextlib
import time
from collections.abc import AsyncIterable, AsyncIterator

from onggi_controller.errors import RefusedError
from onggi_controller.sandbox import snapshot_streams
from onggi_controller.services.context import Context
from onggi_controller.store import snapshot_attempts, snapshots
from onggi_controller.store.snapshot_contents import imported
from onggi_controller.store.tables import Snapshot
from onggi_schema.api.snapshots import NewSnapshot

_TOUCH_SECONDS = snapshot_attempts.ABANDONED_SECONDS / 20


async def take(context: Context, snapshot_id: str, user_id: str, wanted: NewSnapshot) -> Snapshot:
    """Requests a snapshot, which leaves the workspace as it is. Does not wait for it."""
    context.refuse_if_unable_to_pack()
    snapshot = await context.store.write(
        snapshots.take, snapshot_id, user_id, wanted.workspace, wanted.name
    )
    await context.packer.adopt()
    return snapshot


async def receive(
    context: Context,
    snapshot_id: str,
    user_id: str,
    name: str | None,
    chunks: AsyncIterable[bytes],
) -> Snapshot:
    """Stores a snapshot that another server exported. Nothing in it is trusted."""
    store, storage = context.store, context.storage
    snapshot = await store.write(snapshots.begin_import, snapshot_id, user_id)

    async def with_heartbeat() -> AsyncIterator[bytes]:
        touched = time.monotonic()
        async for chunk in chunks:
            if time.monotonic() - touched > _TOUCH_SECONDS:
                await store.write(snapshot_attempts.touch, snapshot)
                touched = time.monotonic()
            yield chunk

    try:
        manifest = await snapshot_streams.receive(storage, snapshot.key, with_heartbeat())
        snapshot.contents = (contents := imported(manifest.metadata)).model_dump(mode="json")
        name = name or contents.workspace_name or "imported"
        return await store.write(
            snapshot_attempts.finish_import, snapshot, name, manifest.size, manifest.sha256
        )
    except Exception:
        with contextlib.suppress(RefusedError):  # if this fails too, the import expires later
            await store.write(snapshot_attempts.abandon, snapshot)
        raise
