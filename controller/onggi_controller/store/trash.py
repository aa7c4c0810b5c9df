"""Deletes, restores and purges workspaces for their owners. `purges` has the automatic purges.

A workspace in the trash is a hibernated one with a `deleted_at`, which `workspaces` hides from
every route. So the reconciler stops it and keeps its files as it would any other's.
"""

import time
import uuid
from collections.abc import Collection, Sequence

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, NotFoundError
from onggi_controller.store import audit, purges, quotas, roles, runs, secrets, sessions, workspaces
from onggi_controller.store.tables import IN_TRASH, Run, Share, Workspace

# These limits are per user. They are separate, so a program's deletions never push out a person's.
MAX_TRASHED, MAX_DISPOSABLE = 100, 25


def _of(user_id: str) -> Select[Workspace]:
    return select(Workspace).where(IN_TRASH, Workspace.owner_id == user_id)


def listed(db: Transaction, user_id: str) -> Sequence[Workspace]:
    """Newest first."""
    return db.scalars(_of(user_id).order_by(Workspace.deleted_at.desc())).all()


def find(db: Transaction, workspace_id: str, user_id: str) -> Workspace | None:
    workspace = workspaces.find(db, workspace_id)
    return workspace if workspace and workspace.in_trash and workspace.owner_id == user_id else None


def purged(db: Transaction, workspace_ids: Collection[str], user_id: str) -> Sequence[str]:
    """The ids of those workspaces that the user once had access to, and that are purged."""
    theirs = (Workspace.owner_id == user_id) | roles.shared_with(user_id)
    rows = select(Workspace.id, Workspace.desired).where(Workspace.id.in_(workspace_ids), theirs)
    return [each for each, desired in db.execute(rows) if desired == "deleted"]


def put(db: Transaction, workspace_id: str, user_id: str, *, disposable: bool = False) -> Workspace:
    workspace = workspaces.owned(db, workspace_id, user_id)
    if workspace.desired == "deleted":
        return workspace
    alike = _of(user_id).where(Workspace.disposable == disposable)
    held = db.scalar(alike.with_only_columns(func.count(Workspace.id))) or 0
    # Only one is purged for each new one, since expiry may have filled the trash beyond its limit.
    if held >= (MAX_DISPOSABLE if disposable else MAX_TRASHED):
        oldest = db.scalars(alike.order_by(Workspace.deleted_at).limit(1)).one()
        purges.purge(db, oldest, "its owner's trash was full")
    workspace.disposable = disposable
    move(db, workspace, "workspace.delete", {})
    return workspace


def move(db: Transaction, workspace: Workspace, action: str, details: dict[str, str]) -> None:
    """Moves it to the trash. Its shares stop working, but stay so that guests keep their runs."""
    assert workspace.owner_id
    taken = secrets.take_all(db, workspace)
    workspaces.cancel_archiving(db, workspace)
    workspace.desired, workspace.deleted_at = "hibernated", time.time()
    workspace.last_stop = "It was deleted."
    workspace.generation += 1
    audit.record(db, workspace.owner_id, action, workspace.id, details | {"secrets": taken})


def restore(db: Transaction, workspace_id: str, user_id: str) -> Workspace:
    if not (workspace := find(db, workspace_id, user_id)):
        raise NotFoundError("that workspace is not in your trash; `onggi trash` lists what is")
    quotas.admit_restoring(db, workspace)
    bring_back(db, workspace)
    return workspace


def bring_back(db: Transaction, workspace: Workspace) -> None:
    assert workspace.owner_id
    workspace.name = workspaces.free_name(db, workspace.owner_id, workspace.name)
    db.execute(delete(Share).filter_by(workspace_id=workspace.id))
    # Its owner wants it, so a resumed run does not remove it again.
    for run in db.scalars(select(Run).filter_by(workspace_id=workspace.id, deleted=False)):
        run.removed, run.request = False, run.request | {"remove": False}
    workspace.deleted_at, workspace.last_stop = None, "It was deleted, and later restored."
    workspace.disposable, workspace.restores = False, workspace.restores + 1
    workspace.used = True  # so that no late clean-up takes it for a leftover
    if workspace.stopped_at:  # or it could expire again at once
        workspace.stopped_at = time.time()
    audit.record(db, workspace.owner_id, "workspace.restore", workspace.id, {})


def purge(
    db: Transaction, workspace_id: str, user_id: str, *, only_unused: bool = False
) -> Workspace:
    """Has the workspace destroyed, whether or not it is in the trash, and erases its runs."""
    if only_unused and not workspaces.find(db, workspace_id):
        # The clean-up of an interrupted client overtook its create, which must now fail.
        gone = {"sandbox_id": str(uuid.uuid4()), "desired": "deleted", "observed": "deleted"}
        db.add(workspace := Workspace(id=workspace_id, owner_id=user_id, name="", **gone))
        return workspace
    trashed = None if only_unused else find(db, workspace_id, user_id)
    workspace = trashed or workspaces.owned(db, workspace_id, user_id)
    its_runs = db.scalars(select(Run).filter_by(workspace_id=workspace_id)).all()
    # A run that is still on its way to the sandbox counts too.
    if only_unused and (workspace.used or its_runs or sessions.of(db, [workspace_id])):
        raise ConflictError("something has run in that workspace, so it was kept")
    for run in its_runs:
        if run.status == "running":
            run.status, run.finished_at = "failed", time.time()
        if not run.deleted:
            runs.erase(db, run.id)
        run.workspace_name = ""
    return purges.purge(db, workspace, "its owner asked")
