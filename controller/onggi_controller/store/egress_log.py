"""The newest of each workspace's egress decisions, numbered in the order that they were made."""

from collections.abc import Sequence

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session as Transaction

from onggi_common.channel.framing import Message
from onggi_controller.store import blocked_hosts, workspaces
from onggi_controller.store.tables import EgressDecision, Workspace

MAX_ENTRIES = 5000


def running(db: Transaction) -> Sequence[tuple[str, str]]:
    """The id and the sandbox id of each workspace whose sidekick may have new log entries."""
    ready = Workspace.owner_id.is_not(None) & (Workspace.observed == "ready")
    return [(a, b) for a, b in db.execute(select(Workspace.id, Workspace.sandbox_id).where(ready))]


def newest(db: Transaction, workspace_id: str, limit: int, after: int = 0) -> list[EgressDecision]:
    """Oldest first."""
    later = select(EgressDecision).filter_by(workspace_id=workspace_id)
    later = later.where(EgressDecision.number > after).order_by(EgressDecision.number.desc())
    return list(db.scalars(later.limit(limit)))[::-1]


def append(db: Transaction, workspace_id: str, marked: dict[str, Message]) -> None:
    """Skips entries that are already stored, perhaps by another replica."""
    workspace = workspaces.find(db, workspace_id)
    if not workspace or not workspace.owner or workspace.observed == "deleted":
        return
    its = EgressDecision.workspace_id == workspace_id
    known = set(db.scalars(select(EgressDecision.mark).where(its, EgressDecision.mark.in_(marked))))
    last = db.scalar(select(func.max(EgressDecision.number)).where(its)) or 0
    rows = [
        {"workspace_id": workspace_id, "number": number, "mark": mark, "entry": marked[mark]}
        for number, mark in enumerate((each for each in marked if each not in known), last + 1)
    ]
    if rows:
        db.execute(insert(EgressDecision), rows)
        news = (marked[each] for each in marked if each not in known)
        workspace.blocked = blocked_hosts.updated(workspace.blocked, news)
        dropped = EgressDecision.number <= last + len(rows) - MAX_ENTRIES
        db.execute(delete(EgressDecision).where(its, dropped))
