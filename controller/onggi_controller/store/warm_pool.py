"""The warm pool: rows with no owner, whose sandboxes the reconciler starts like any other.

A claim replaces such a row in the transaction that creates the workspace. So two claims never get
one sandbox, and nothing can make an owned one warm again.
"""

import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from sqlalchemy import Select, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.store.tables import Workspace


def _warm() -> Select[Workspace]:
    return select(Workspace).where(Workspace.owner_id.is_(None), Workspace.desired != "deleted")


def replenish(db: Transaction, wanted: Mapping[SandboxShape, int], edition: str) -> list[str]:
    """Adds missing sandboxes and retires surplus, broken or outdated ones. Returns their ids."""
    missing, changed = Counter(wanted), []
    for row in db.scalars(_warm().order_by(Workspace.number)).all():
        usable = row.observed in ("starting", "ready") and row.name == edition
        if usable and missing[row.shape] > 0:
            missing[row.shape] -= 1
        else:
            row.desired, row.generation = "deleted", row.generation + 1
            changed.append(row.sandbox_id)
    for shape in missing.elements():
        changed.append(sandbox_id := str(uuid.uuid4()))
        db.add(Workspace(id=sandbox_id, sandbox_id=sandbox_id, name=edition, **asdict(shape)))
    return changed


def claim(db: Transaction, workspace: Workspace) -> None:
    """Give the new workspace a running sandbox of its shape, if one is waiting."""
    waiting = _warm().filter_by(observed="ready", **asdict(workspace.shape))
    if warm := db.scalar(waiting.order_by(Workspace.number).limit(1)):
        workspace.sandbox_id, workspace.proven_instance = warm.sandbox_id, warm.proven_instance
        workspace.has_volume, workspace.generation = True, warm.generation + 1
        db.delete(warm)
        db.flush()
