"""Records attempts to make a snapshot. Only the attempt with the current key may conclude it."""

import time
import uuid
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError
from onggi_controller.store import audit, sessions, snapshot_garbage, snapshots, workspaces
from onggi_controller.store.snapshot_contents import contents_of
from onggi_controller.store.tables import Snapshot, Workspace

ABANDONED_SECONDS = 600.0
_FAILURE_KEPT_SECONDS = 3600.0
_PENDING = select(Snapshot).filter_by(status="pending").where(Snapshot.source_id.is_not(None))


def get(db: Transaction, snapshot_id: str) -> Snapshot | None:
    return db.get(Snapshot, snapshot_id)


def pending(db: Transaction) -> Sequence[str]:
    return db.scalars(_PENDING.with_only_columns(Snapshot.id)).all()


def with_source(db: Transaction, snapshot_id: str) -> tuple[Snapshot, Workspace] | None:
    """Returns the snapshot and its source workspace, or None if it is no longer pending."""
    if not (snapshot := db.scalar(_PENDING.filter_by(id=snapshot_id))):
        return None
    return snapshot, db.scalars(select(Workspace).filter_by(id=snapshot.source_id)).one()


def current(db: Transaction, seen: Snapshot) -> Snapshot | None:
    return db.scalar(select(Snapshot).filter_by(id=seen.id, key=seen.key, status="pending"))


def begin(db: Transaction, seen: Snapshot) -> Snapshot | None:
    """The key is stored before anything is written under it, so no object is ever lost track of."""
    if snapshot := current(db, seen):
        snapshot_garbage.release(db, snapshot)
        snapshot.key, snapshot.attempts = str(uuid.uuid4()), snapshot.attempts + 1
        source = db.scalars(select(Workspace).filter_by(id=snapshot.source_id)).one()
        contents = contents_of(source, sessions.of(db, [source.id]))
        snapshot.contents = contents.model_dump(mode="json")
    return snapshot


def touch(db: Transaction, seen: Snapshot) -> Snapshot:
    if not (snapshot := current(db, seen)):
        raise ConflictError("the snapshot was deleted or replaced meanwhile")
    snapshot.touched_at = time.time()
    return snapshot


def finish(db: Transaction, seen: Snapshot, size: int, sha256: str) -> None:
    """Marks a snapshot as ready. Call this only after it has been read back and verified."""
    if snapshot := current(db, seen):
        snapshot.status, snapshot.size_bytes, snapshot.sha256 = "ready", size, sha256


def finish_import(db: Transaction, seen: Snapshot, name: str, size: int, sha256: str) -> Snapshot:
    snapshot = touch(db, seen)
    snapshot.name = snapshots.free_name(db, seen.owner_id, name)
    snapshot.contents = seen.contents
    finish(db, seen, size, sha256)
    audit.record(db, seen.owner_id, "snapshot.import", None, {"snapshot": seen.id})
    return snapshot


def abandon(db: Transaction, seen: Snapshot) -> None:
    if current(db, seen):
        snapshot_garbage.drop(db, seen.id)


def fail(db: Transaction, seen: Snapshot, reason: str) -> None:
    if not (snapshot := current(db, seen)):
        return
    snapshot_garbage.release(db, snapshot)
    snapshot.status, snapshot.message, snapshot.touched_at = "failed", reason, time.time()
    source = workspaces.find(db, snapshot.source_id or "")
    if source and source.archiving == snapshot.id:
        source.archiving, source.message = "", f"Not archived: {reason}"
        source.generation += 1


def fail_all(db: Transaction, reason: str, source_id: str | None = None) -> None:
    query = _PENDING.filter_by(source_id=source_id) if source_id else _PENDING
    for each in db.scalars(query).all():
        fail(db, each, reason)


def expired(db: Transaction) -> Sequence[str]:
    """Old failures, and imports whose replica died."""
    importing = (Snapshot.status == "pending") & Snapshot.source_id.is_(None)
    over = (importing & (Snapshot.touched_at < time.time() - ABANDONED_SECONDS)) | (
        (Snapshot.status == "failed") & (Snapshot.touched_at < time.time() - _FAILURE_KEPT_SECONDS)
    )
    return db.scalars(select(Snapshot.id).filter_by(held_for=None).where(over)).all()


def expire(db: Transaction) -> None:
    for each in expired(db):
        snapshot_garbage.drop(db, each)
