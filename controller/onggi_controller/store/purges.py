"""Chooses which workspaces are purged from the trash. The reconciler then destroys them.

These purges keep the logs and patches of a workspace's runs, which are meant to outlive it.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store import audit
from onggi_controller.store.tables import IN_TRASH, User, Workspace

_AT_ONCE = 100


def purge(db: Transaction, workspace: Workspace, reason: str) -> Workspace:
    assert workspace.owner_id
    workspace.desired = "deleted"
    workspace.generation += 1
    audit.record(db, workspace.owner_id, "workspace.purge", workspace.id, {"reason": reason})
    return workspace


def under_way(db: Transaction) -> Sequence[Workspace]:
    """The purged workspaces that are not yet destroyed."""
    existing = Workspace.observed.in_(["starting", "ready", "hibernated", "archived", "failed"])
    return db.scalars(select(Workspace).where(existing).filter_by(desired="deleted")).all()


def expired(db: Transaction, cutoff: float) -> Sequence[Workspace]:
    due = select(Workspace).where(IN_TRASH, Workspace.deleted_at <= cutoff)
    return db.scalars(due.order_by(Workspace.deleted_at).limit(_AT_ONCE)).all()


def expire(db: Transaction, cutoff: float) -> None:
    for each in expired(db, cutoff):
        purge(db, each, "ONGGI_TRASH_DAYS")


def next_to_go(db: Transaction, *conditions: ColumnElement[bool]) -> Workspace | None:
    """Picks the oldest workspace of the user who has recently deleted the most.

    A user who floods the trash therefore pushes out only their own workspaces.
    """
    candidates = select(Workspace).join(User).where(IN_TRASH, *conditions)
    newest_first = candidates.order_by(Workspace.deleted_at.desc())
    times = db.execute(newest_first.with_only_columns(Workspace.owner_id, Workspace.deleted_at))
    oldest = {each.owner_id: each.deleted_at for each in times}
    if len(oldest) > 1:
        # Purged workspaces count too, or a flood would look small once most of it was purged.
        lately = select(Workspace.owner_id, func.count()).where(
            Workspace.desired.in_(["hibernated", "deleted"]),
            Workspace.owner_id.in_(oldest),
            Workspace.deleted_at >= min(oldest.values()),
        )
        counts = db.execute(lately.group_by(Workspace.owner_id))
        busiest, _ = min(counts, key=lambda each: (-each[1], oldest[each[0]]))
        candidates = candidates.where(Workspace.owner_id == busiest)
    return db.scalar(candidates.order_by(Workspace.deleted_at).limit(1))


def purge_next(db: Transaction, reason: str, *conditions: ColumnElement[bool]) -> Workspace | None:
    workspace = next_to_go(db, *conditions)
    return workspace and purge(db, workspace, reason)


def free_volume(db: Transaction, lacking_bytes: int) -> Workspace | None:
    """Purges one workspace to free a cluster's quota, unless the whole trash is too small."""
    with_volume = Workspace.has_volume.is_(True)
    if sum(db.scalars(select(Workspace.disk_bytes).where(IN_TRASH, with_volume))) < lacking_bytes:
        return None
    return purge_next(db, "the cluster's quota", with_volume)
