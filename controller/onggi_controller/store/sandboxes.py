"""What the reconciler reads, and how it records what it saw."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict, Unpack

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store import run_mirror, snapshot_garbage, usage
from onggi_controller.store.states import Desired, IllegalTransitionError, Observed
from onggi_controller.store.tables import (
    IN_TRASH,
    EgressDecision,
    InstallPhase,
    Secret,
    SecretPermission,
    Session,
    Workspace,
)

_EXISTS = Workspace.observed != "deleted"


class OvertakenError(Exception):
    """The owner changed the workspace during a pass, so the pass's conclusion is out of date."""


class Changes(TypedDict, total=False):
    """The columns of a workspace that the reconciler may write."""

    desired: Desired
    observed: Observed
    message: str
    last_stop: str
    starting_since: float
    start_attempts: int
    stopped_at: float | None
    sandbox_id: str
    has_volume: bool
    spare_volume: bool
    restore_from: str
    packing: bool
    proven_instance: str
    configuration_digest: str
    worker_config_digest: str
    install_phase: InstallPhase
    install_until: float
    agent_dependencies: list[str]
    agent_problem: str


def in_sandbox(db: Transaction, sandbox_id: str) -> Workspace | None:
    return db.scalar(select(Workspace).where(Workspace.sandbox_id == sandbox_id, _EXISTS))


def existing(db: Transaction) -> Sequence[Workspace]:
    return db.scalars(select(Workspace).where(_EXISTS).order_by(Workspace.number)).all()


def census(db: Transaction) -> Counter[str]:
    """Counts workspaces by status, with `trashed` for the trash and `warm` for the pool."""
    groups = (Workspace.observed, Workspace.owner_id.is_(None), Workspace.deleted_at.is_not(None))
    statuses = ("starting", "ready", "hibernated", "archived", "failed", "warm", "trashed")
    counts = Counter(dict.fromkeys(statuses, 0))
    for status, warm, trashed, number in db.execute(
        select(*groups, func.count()).where(_EXISTS).group_by(*groups)
    ):
        counts["warm" if warm else "trashed" if trashed else status] += number
    return counts


def active_sandboxes(db: Transaction) -> Sequence[str]:
    """The sandboxes that run or have work pending. Sweeps never visit the sleeping ones."""
    resting = Workspace.observed.in_(["hibernated", "archived", "failed"])
    active = (
        Workspace.observed.in_(["starting", "ready"])
        | (resting & (Workspace.desired == "deleted"))
        | (resting & Workspace.spare_volume)
        | (IN_TRASH & (Workspace.observed_generation != Workspace.generation))
        | ((Workspace.observed == "hibernated") & Workspace.packing)
        | ((Workspace.observed == "failed") & (Workspace.desired == "hibernated"))
    )
    return db.scalars(select(Workspace.sandbox_id).where(active)).all()


def still_current(db: Transaction, seen: Workspace) -> Workspace:
    workspace = in_sandbox(db, seen.sandbox_id)
    if not workspace or workspace.generation != seen.generation:
        raise OvertakenError
    return workspace


def record(db: Transaction, /, seen: Workspace, **changes: Unpack[Changes]) -> Workspace:
    """Stores what a pass concluded from the row `seen`, and all that follows from a new state."""
    workspace = still_current(db, seen)
    # A replica that has lost its lease may write after the next holder has changed the state.
    out_of_date = workspace.observed != seen.observed
    try:
        for name, value in changes.items():
            setattr(workspace, name, value)
    except IllegalTransitionError:
        if out_of_date:
            raise OvertakenError from None
        raise
    workspace.observed_generation = seen.generation
    if workspace.observed != seen.observed:
        _set_clocks(workspace)
    if workspace.owner:
        usage.track(db, workspace)
        if workspace.observed in ("hibernated", "archived", "failed", "deleted"):
            run_mirror.lose_all(db, workspace)
    its_sessions = Session.workspace_id == workspace.id
    if workspace.observed == "deleted" and not workspace.owner:
        db.delete(workspace)
    elif workspace.observed == "deleted":
        db.execute(delete(Session).where(its_sessions))
        db.execute(delete(SecretPermission).filter_by(workspace_id=workspace.id))
        db.execute(delete(Secret).filter_by(workspace_id=workspace.id))
        db.execute(delete(EgressDecision).filter_by(workspace_id=workspace.id))
        workspace.name, workspace.directory, workspace.grants = "", None, []
        workspace.model_hosts, workspace.agent_problem = [], ""
        workspace.spec, workspace.git_hosts, workspace.git_logins = {}, [], {}
        workspace.blocked, workspace.agent_dependencies, workspace.processes = [], [], []
        workspace.message, workspace.last_stop = "", ""
        snapshot_garbage.drop_held_for(db, workspace.id)
    elif seen.proven_instance and not workspace.proven_instance:
        unfinished = its_sessions & Session.finished_at.is_(None)
        db.execute(update(Session).where(unfinished).values(finished_at=time.time()))
    return workspace


def _set_clocks(workspace: Workspace) -> None:
    workspace.held_awake_by = []
    if workspace.observed == "ready":
        workspace.last_active_at = time.time()
    elif workspace.observed in ("hibernated", "archived"):
        workspace.stopped_at = workspace.stopped_at or time.time()
