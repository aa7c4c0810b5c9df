"""The audit log of changes to access, egress and secrets. Events outlive their workspace."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import AuditEvent

MAX_EVENTS_A_USER = 100_000
TRIM_EVERY = 1000


def record(
    db: Transaction, user_id: str, action: str, workspace_id: str | None, details: dict[str, Any]
) -> None:
    """Call it in the transaction that makes the change. `details` must hold no secret."""
    event = AuditEvent(user_id=user_id, action=action, workspace_id=workspace_id, details=details)
    db.add(event)
    db.flush()
    if event.number % TRIM_EVERY == 0:
        _trim(db)


def _trim(db: Transaction) -> None:
    """Trims each user's events separately, so that nobody can push out another's."""
    users = select(AuditEvent.user_id).group_by(AuditEvent.user_id)
    for user_id in db.scalars(users.having(func.count() > MAX_EVENTS_A_USER)).all():
        theirs = AuditEvent.user_id == user_id
        numbers = select(AuditEvent.number).where(theirs).order_by(AuditEvent.number.desc())
        newest_dropped = db.scalar(numbers.offset(MAX_EVENTS_A_USER).limit(1))
        db.execute(delete(AuditEvent).where(theirs, AuditEvent.number <= newest_dropped))


def newest(db: Transaction, limit: int, workspace_id: str | None = None) -> Sequence[AuditEvent]:
    """Oldest first."""
    events = select(AuditEvent).order_by(AuditEvent.number.desc()).limit(limit)
    if workspace_id:
        events = events.filter_by(workspace_id=workspace_id)
    return db.scalars(events).all()[::-1]
