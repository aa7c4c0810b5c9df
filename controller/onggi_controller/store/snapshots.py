"""The queries that list, request and delete snapshots. `snapshot_attempts` records the packing."""

import time
import uuid
from collections.abc import Sequence

from sqlalchemy import Select, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import AmbiguousError, ConflictError, NoRoomError, NotFoundError
from onggi_controller.store import audit, sessions, snapshot_garbage, workspaces
from onggi_controller.store.names import numbered_if_taken
from onggi_controller.store.snapshot_contents import contents_of
from onggi_controller.store.tables import Snapshot, Workspace

MAX_SNAPSHOTS = 100  # for each user
_ARCHIVE_RETRY_SECONDS = 3600.0


def _of(user_id: str) -> Select[Snapshot]:
    query = select(Snapshot).filter_by(owner_id=user_id, held_for=None)
    return query.order_by(Snapshot.created_at)


def listed(db: Transaction, user_id: str) -> Sequence[Snapshot]:
    return db.scalars(_of(user_id).filter_by(status="ready")).all()


def owned(db: Transaction, snapshot_id: str, user_id: str) -> Snapshot:
    """The ownership check. Another user's snapshot looks like one that does not exist."""
    if not (snapshot := db.scalar(_of(user_id).filter_by(id=snapshot_id))):
        raise NotFoundError("there is no such snapshot; `onggi snapshots` lists yours")
    return snapshot


def whole(db: Transaction, snapshot_id: str, user_id: str) -> Snapshot:
    snapshot = owned(db, snapshot_id, user_id)
    if snapshot.status != "ready":
        raise ConflictError(f"that snapshot is not whole: {snapshot.message or 'wait for it'}")
    return snapshot


def find(db: Transaction, user_id: str, reference: str) -> Snapshot:
    """Finds a snapshot by id, or else a ready one by name, ignoring case, or by an id's prefix."""
    wanted = reference.lower()
    if exact := db.scalar(_of(user_id).filter_by(id=wanted)):
        return exact
    rows = listed(db, user_id)
    found = [each for each in rows if each.name.lower() == wanted]
    found = found or [each for each in rows if each.id.startswith(wanted)]
    if not found:
        raise NotFoundError(f"no snapshot matches {reference}; `onggi snapshots` lists yours")
    if len(found) > 1:
        raise AmbiguousError(reference, {each.id: each.name for each in found})
    return found[0]


def waits_for(db: Transaction, workspace_id: str) -> bool:
    pending = select(Snapshot.id).filter_by(source_id=workspace_id, status="pending")
    return db.scalar(pending.limit(1)) is not None


def take(
    db: Transaction, snapshot_id: str, user_id: str, workspace_id: str, name: str | None
) -> Snapshot:
    """Requests a snapshot, or returns the one that an earlier try of the same request added."""
    if existing := _claimed(db, snapshot_id, user_id):
        return existing
    source = workspaces.owned(db, workspace_id, user_id)
    snapshot = Snapshot(id=snapshot_id, owner_id=user_id)
    snapshot.name = free_name(db, user_id, name or source.name)
    set_source(db, snapshot, source)
    db.add(snapshot)
    audit.record(db, user_id, "snapshot.create", source.id, {"snapshot": snapshot_id})
    return snapshot


def begin_import(db: Transaction, snapshot_id: str, user_id: str) -> Snapshot:
    if not (snapshot := _claimed(db, snapshot_id, user_id)):
        db.add(snapshot := Snapshot(id=snapshot_id, owner_id=user_id))
    elif snapshot.source_id or snapshot.status == "ready":
        raise ConflictError("there is already a snapshot with that id")
    snapshot_garbage.release(db, snapshot)
    snapshot.key, snapshot.touched_at = str(uuid.uuid4()), time.time()
    return snapshot


def export(db: Transaction, snapshot_id: str, user_id: str) -> Snapshot:
    snapshot = whole(db, snapshot_id, user_id)
    audit.record(db, user_id, "snapshot.export", snapshot.source_id, {"snapshot": snapshot_id})
    return snapshot


def delete(db: Transaction, snapshot_id: str, user_id: str) -> None:
    source_id = owned(db, snapshot_id, user_id).source_id
    snapshot_garbage.drop(db, snapshot_id)
    audit.record(db, user_id, "snapshot.delete", source_id, {"snapshot": snapshot_id})


def archive(db: Transaction, workspace_id: str, if_generation: int | None) -> Workspace:
    workspace = workspaces.kept(db, workspace_id)
    assert workspace.owner_id
    if workspace.archiving or if_generation not in (None, workspace.generation):
        return workspace
    recently = Snapshot.touched_at > time.time() - _ARCHIVE_RETRY_SECONDS
    failed = select(Snapshot.id).filter_by(held_for=workspace_id, status="failed").where(recently)
    if if_generation is not None and db.scalar(failed.limit(1)):
        return workspace
    if if_generation is None:
        workspaces.hibernate(db, workspace_id, "Archived by its owner.")
    elif workspace.observed != "hibernated":
        return workspace
    if workspace.restore_from:  # a snapshot has its files already
        if workspace.observed != "archived":
            workspace.spare_volume = True
            workspace.generation += 1
    else:
        snapshot_garbage.drop_held_for(db, workspace_id)
        snapshot = held_for(workspace.id, workspace.owner_id)
        set_source(db, snapshot, workspace)
        db.add(snapshot)
        workspace.archiving, workspace.message = snapshot.id, ""
        audit.record(db, workspace.owner_id, "workspace.archive", workspace_id, {})
    return workspace


def held_for(workspace_id: str, owner_id: str) -> Snapshot:
    return Snapshot(id=str(uuid.uuid4()), owner_id=owner_id, held_for=workspace_id)


def set_source(db: Transaction, snapshot: Snapshot, source: Workspace) -> None:
    """Has the snapshot packed from the source, or shares the object that has the source's files."""
    workspaces.kept(db, source.id)
    snapshot.source_id = source.id
    snapshot.contents = contents_of(source, sessions.of(db, [source.id])).model_dump(mode="json")
    if source.restore_from:
        stored = db.get_one(Snapshot, source.restore_from)
        if stored.status != "ready":
            raise ConflictError(f"{source.name} has no files yet; wait until it is ready")
        share(snapshot, stored)
    elif source.install_phase != "done":
        raise ConflictError(f"{source.name} has not finished its first start, so it has no files")
    elif source.observed == "failed" and source.desired == "running":
        raise ConflictError(f"{source.name} has failed; wake it first")
    else:
        snapshot.status, snapshot.message, snapshot.attempts = "pending", "", 0
        if source.desired != "running":
            source.generation += 1
            if not source.packing:
                source.starting_since, source.start_attempts = time.time(), 0
        source.packing = True


def share(snapshot: Snapshot, stored: Snapshot) -> None:
    snapshot.status, snapshot.key, snapshot.size_bytes = "ready", stored.key, stored.size_bytes
    snapshot.sha256 = stored.sha256


def free_name(db: Transaction, user_id: str, wanted: str) -> str:
    names = (each.name for each in db.scalars(_of(user_id)) if each.status != "failed")
    return numbered_if_taken(wanted, names)


def _claimed(db: Transaction, snapshot_id: str, user_id: str) -> Snapshot | None:
    """The user's snapshot with this id, or None if they may add it."""
    if existing := db.get(Snapshot, snapshot_id):
        if existing.owner_id != user_id or existing.held_for:
            raise ConflictError("that id is taken")
        return existing
    counted = _of(user_id).where(Snapshot.status != "failed").with_only_columns(Snapshot.id)
    if len(db.scalars(counted).all()) >= MAX_SNAPSHOTS:
        raise NoRoomError(
            f"you have {MAX_SNAPSHOTS} snapshots, which is the limit; "
            "delete one with `onggi snapshots delete`"
        )
    return None
