"""Takes, deletes, exports and imports snapshots, and keeps this machine's record of each in step.

A snapshot inherits its workspace's baseline, so that a fork of it can be pulled like the original.
"""

import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import Snapshot, Workspace
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.state import folders
from onggi.ui.reporter import transfer_progress

_BLOCK_BYTES = 2**20


def take(
    client: Client, workspace: Workspace, name: str | None = None, *, wait: bool = True
) -> Snapshot:
    """If this fails or is interrupted, no snapshot is left."""
    # With the workspace's own name, `fork` would find the name ambiguous.
    name = name or f"{workspace.name[:200]}-{time.strftime('%Y%m%d-%H%M%S')}"
    with _new_id(client) as snapshot_id:
        folders.hand_on(folders.of_workspace(workspace.id), folders.of_snapshot(snapshot_id))
        snapshot = client.snapshots.create(snapshot_id, workspace.id, name)
        return client.snapshots.finished(snapshot) if wait else snapshot


def delete(client: Client, snapshot_id: str) -> None:
    client.snapshots.delete(snapshot_id)
    folders.forget_snapshot(snapshot_id)


def discard(client: Client, snapshot_id: str) -> None:
    """Deletes during clean-up, where a failure must not hide the one that led to it."""
    with cancellation.within(None), contextlib.suppress(OnggiError):
        client.snapshots.delete(snapshot_id)
    folders.forget_snapshot(snapshot_id)


def export(client: Client, snapshot: Snapshot, path: Path) -> None:
    """The file is private, and appears whole or not at all."""
    if os.path.lexists(path):
        raise UsageError(f"{path} exists; remove it, or choose another name")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(prefix=".onggi-", dir=path.parent) as folder:
        (draft := Path(folder, "snapshot")).touch(0o600)
        with draft.open("wb") as file, _download(client, snapshot, "Exporting") as blocks:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def import_file(client: Client, path: Path, name: str | None = None) -> Snapshot:
    if not path.is_file():
        raise UsageError(f"{path} is not a file; name one from `onggi snapshots export`")
    with path.open("rb") as file:
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        with _with_progress(blocks, f"Importing {path.name}", path.stat().st_size) as shown:
            try:
                return _upload(client, shown, name)
            except ApiError as error:
                if error.status != 422:
                    raise
                raise UsageError(f"{path} was not imported: {error}") from None


def copy(client: Client, snapshot: Snapshot, target: Client) -> Snapshot:
    """The snapshot streams through this machine, so neither server needs to reach the other."""
    with _download(client, snapshot, "Copying") as blocks:
        return _upload(target, blocks, None)


def _download(
    client: Client, snapshot: Snapshot, verb: str
) -> contextlib.AbstractContextManager[Iterator[bytes]]:
    snapshot = client.snapshots.finished(snapshot)
    blocks = client.snapshots.download(snapshot.id)
    return _with_progress(blocks, f"{verb} {snapshot.name}", snapshot.size_bytes)


def _upload(client: Client, blocks: Iterable[bytes], name: str | None) -> Snapshot:
    with _new_id(client) as snapshot_id:
        return client.snapshots.finished(client.snapshots.upload(snapshot_id, blocks, name))


@contextlib.contextmanager
def _new_id(client: Client) -> Iterator[str]:
    """Gives the id for a snapshot, which is deleted again unless the block succeeds."""
    snapshot_id = str(uuid.uuid4())
    try:
        yield snapshot_id
    except BaseException:
        discard(client, snapshot_id)
        raise


@contextlib.contextmanager
def _with_progress(blocks: Iterable[bytes], label: str, size: int) -> Iterator[Iterator[bytes]]:
    """A request may read the blocks in its own thread, so leaving this block is what ends them."""
    wanted = True

    def counted() -> Iterator[bytes]:
        for block in blocks:
            if not wanted:
                raise cancellation.Cancelled
            advance(len(block))
            yield block

    with transfer_progress(label, size) as advance:
        try:
            yield counted()
        finally:
            wanted = False
