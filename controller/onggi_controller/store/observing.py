"""What the reconciler reads, and how it records what it saw."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import Session, Workspace


class OvertakenError(Exception):
    """The owner changed the workspace during a pass, so the pass's conclusion is out of date."""


def active_ids(db: Transaction) -> Sequence[str]:
    """Workspaces that run or have work pending. Sleeping ones cost the reconciler nothing."""
    resting = Workspace.observed.in_(["hibernated", "failed"])
    return db.scalars(
        select(Workspace.id).where(
            or_(
                Workspace.observed.in_(["starting", "ready"]),
                resting & (Workspace.desired == "deleted"),
                (Workspace.observed == "failed") & (Workspace.desired == "hibernated"),
            )
        )
    ).all()


def record(db: Transaction, /, seen: Workspace, **values: Any) -> Workspace:
    workspace = db.get_one(Workspace, seen.number)
    if workspace.generation != seen.generation:
        raise OvertakenError
    for name, value in values.items():
        setattr(workspace, name, value)
    workspace.observed_generation = seen.generation
    its_sessions = Session.workspace_id == workspace.id
    if workspace.observed == "deleted":
        db.execute(delete(Session).where(its_sessions))
        workspace.name, workspace.directory = "", None
        workspace.spec, workspace.git_hosts, workspace.git_logins = {}, [], {}
    elif workspace.proven_instance != seen.proven_instance:
        unfinished = its_sessions & Session.finished_at.is_(None)
        db.execute(update(Session).where(unfinished).values(finished_at=time.time()))
    return workspace
