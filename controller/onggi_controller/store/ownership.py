"""Transfers a workspace to a teammate, with its files, sessions, runs and grants but no secrets.

Its shares end too, since their guests would act through the new owner's credentials unasked.
"""

import time
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError
from onggi_controller.store import audit, quotas, secrets, shares, usage, workspaces
from onggi_controller.store.tables import Run, Snapshot, Workspace


def transfer(
    db: Transaction, workspace_id: str, owner_id: str, name: str
) -> tuple[Workspace, list[Workspace]]:
    """Returns the workspace, and the workspaces whose sandboxes must be updated: it, or none."""
    recipient = shares.teammate(db, workspaces.owned(db, workspace_id, owner_id), name)
    workspace = workspaces.kept(db, workspace_id)
    _refuse_while_copied(db, workspace)
    quotas.admit_transfer(db, recipient, workspace)
    details = {"user": name} | _strip(db, workspace)
    for run in db.scalars(select(Run).filter_by(workspace_id=workspace_id, deleted=False)):
        run.request = run.request | {"remove": False}
    db.execute(update(Snapshot).filter_by(held_for=workspace_id).values(owner_id=recipient.id))
    usage.close_account(db, workspace, recipient.id)
    workspace.name = workspaces.free_name(db, recipient.id, workspace.name)
    workspace.owner, workspace.owner_id, workspace.unopened = recipient, recipient.id, True
    workspace.used = True  # so that no clean-up takes it for a leftover
    if workspace.stopped_at:  # its new owner gets the whole time until it expires
        workspace.stopped_at = time.time()
    usage.track(db, workspace)
    audit.record(db, owner_id, "workspace.transfer", workspace_id, details)
    return workspace, secrets.touch(db, [workspace_id])


def _refuse_while_copied(db: Transaction, workspace: Workspace) -> None:
    """A copy that was packed after the transfer would give one owner's new files to the other."""
    pending = select(Snapshot.id).filter_by(source_id=workspace.id, status="pending")
    if db.scalar(pending.where(Snapshot.id != workspace.archiving).limit(1)):
        raise ConflictError("a snapshot or fork of it is being made; try again once that is done")
    if workspace.restore_from and db.get_one(Snapshot, workspace.restore_from).status != "ready":
        raise ConflictError(f"{workspace.name} has no files yet; wait until it is ready")


def _strip(db: Transaction, workspace: Workspace) -> dict[str, Any]:
    """Removes its secrets and shares, and returns their names for the audit log."""
    names = secrets.take_all(db, workspace)
    ended = shares.of(db, workspace.id)
    for share in ended:
        db.delete(share)
    return {"secrets": names, "shares": [share.user.name for share in ended]}
