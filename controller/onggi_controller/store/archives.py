"""Records that a workspace's files have moved from its volume to a snapshot, or back."""

import time

from sqlalchemy.orm import Session as Transaction

from onggi_controller.store import audit, sandboxes, snapshot_garbage, workspaces
from onggi_controller.store.tables import Snapshot, Workspace


def give_up_volume(db: Transaction, seen: Workspace) -> Workspace:
    """Marks a stopped workspace as archived. Raises OvertakenError if it was woken meanwhile."""
    workspace = sandboxes.record(db, seen, observed="archived", restore_from=seen.archiving)
    workspace.archiving, workspace.packing, workspace.spare_volume = "", False, True
    assert db.get_one(Snapshot, workspace.restore_from).status == "ready"
    assert workspace.owner_id
    audit.record(db, workspace.owner_id, "workspace.archived", workspace.id, {})
    return workspace


def due(db: Transaction, seen: Workspace) -> bool:
    workspace = sandboxes.in_sandbox(db, seen.sandbox_id)
    return bool(workspace and workspace.desired == "running" and workspace.restore_from)


def finish(db: Transaction, seen: Workspace) -> None:
    """Records that the volume has the files, whatever the owner has asked for meanwhile."""
    workspace = workspaces.get(db, seen.id)
    if workspace.restore_from != seen.restore_from or workspace.spare_volume:
        raise sandboxes.OvertakenError
    snapshot_garbage.drop_held_for(db, workspace.id)
    workspace.restore_from, workspace.message = "", ""
    workspace.starting_since, workspace.start_attempts = time.time(), 0
    workspace.proven_instance = ""
    workspace.generation += 1
    assert workspace.owner_id
    audit.record(db, workspace.owner_id, "workspace.restored", workspace.id, {})
