"""Drops snapshots, and records which stored objects must then be deleted."""

import time
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import Garbage, Snapshot

_SECOND_DELETE_SECONDS = 600.0


def release(db: Transaction, snapshot: Snapshot) -> None:
    """Detaches the snapshot from its object, which becomes garbage if no other row uses it."""
    key, snapshot.key = snapshot.key, ""
    if key and not db.scalar(select(Snapshot.id).filter_by(key=key).limit(1)):
        db.merge(Garbage(key=key, due_at=0))


def drop(db: Transaction, snapshot_id: str) -> None:
    if snapshot := db.get(Snapshot, snapshot_id):
        release(db, snapshot)
        db.delete(snapshot)


def drop_held_for(db: Transaction, workspace_id: str) -> None:
    for each in db.scalars(select(Snapshot.id).filter_by(held_for=workspace_id)).all():
        drop(db, each)


def due(db: Transaction) -> Sequence[Garbage]:
    return db.scalars(select(Garbage).where(Garbage.due_at <= time.time()).limit(100)).all()


def deleted(db: Transaction, seen: Garbage) -> None:
    """Each object is deleted twice, since another replica's write may finish after the first."""
    if not (garbage := db.get(Garbage, seen.key)) or garbage.due_at != seen.due_at:
        return
    if garbage.due_at:
        db.delete(garbage)
    else:
        garbage.due_at = time.time() + _SECOND_DELETE_SECONDS
