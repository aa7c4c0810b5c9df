"""Records use, and hibernates an idle workspace if nothing has used it since it was checked."""

import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store import snapshots, trash, workspaces
from onggi_controller.store.tables import Run, Workspace


def awake(db: Transaction) -> Sequence[Workspace]:
    ready = select(Workspace).filter_by(observed="ready", desired="running")
    return db.scalars(ready.where(Workspace.owner_id.is_not(None))).all()


def use(db: Transaction, workspace_id: str) -> Workspace:
    """Wakes the workspace if necessary, and restarts its idle timer."""
    workspace = workspaces.wake(db, workspace_id)
    workspace.last_active_at = time.time()
    return workspace


def was_just_used(workspace: Workspace, idle_timeout: float) -> bool:
    """If so it cannot be idle soon, and a burst of requests need not write each time."""
    return not idle_timeout or time.time() - workspace.last_active_at < min(idle_timeout / 10, 60)


def set_holds(db: Transaction, workspace_id: str, holds: list[str]) -> None:
    if (workspace := workspaces.get(db, workspace_id)).observed == "ready":
        workspace.held_awake_by = holds


def set_processes(db: Transaction, workspace_id: str, processes: list[str]) -> None:
    if (workspace := workspaces.get(db, workspace_id)).observed == "ready":
        workspace.processes = processes


def hibernate_if_unused(db: Transaction, seen: Workspace, reason: str) -> None:
    workspace = workspaces.get(db, seen.id)
    # A run keeps it awake even after its end, until its log and patch are in the store.
    run = db.scalar(select(Run.id).filter_by(workspace_id=seen.id, following=True).limit(1))
    if run or snapshots.waits_for(db, seen.id) or workspace.last_active_at != seen.last_active_at:
        return
    if workspace.observed == "ready" and workspace.settled:
        workspaces.hibernate(db, seen.id, reason, seen.generation)


def take_back(db: Transaction, seen: Workspace) -> None:
    """Undo a hibernation that has not happened yet."""
    if workspaces.get(db, seen.id).generation == seen.generation:
        workspaces.wake(db, seen.id).last_stop = ""


def _asleep_since(cutoff: float, *statuses: str) -> ColumnElement[bool]:
    return (
        Workspace.observed.in_(statuses)
        & (Workspace.desired == "hibernated")
        & (Workspace.stopped_at < cutoff)
        & Workspace.owner_id.is_not(None)
        & Workspace.deleted_at.is_(None)
        & ~Workspace.packing
    )


def due_for_archive(db: Transaction, cutoff: float, limit: int) -> Sequence[Workspace]:
    """Picks at random, so that workspaces which always fail to archive do not block the others."""
    due = select(Workspace).where(_asleep_since(cutoff, "hibernated"), Workspace.has_volume)
    return db.scalars(due.order_by(func.random()).limit(limit)).all()


def delete_asleep(db: Transaction, cutoff: float, limit: int) -> list[str]:
    """Moves long-hibernated workspaces to the trash, and returns their sandbox ids."""
    due = select(Workspace).where(_asleep_since(cutoff, "hibernated", "archived")).limit(limit)
    for each in (found := db.scalars(due).all()):
        details = {"name": each.name, "reason": "ONGGI_DELETE_AFTER_DAYS"}
        trash.move(db, each, "workspace.expire", details)
    return [each.sandbox_id for each in found]
