"""Who changed what a workspace may reach or use. Events outlive their workspace."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import AuditEvent


def record(
    db: Transaction, user_id: str, action: str, workspace_id: str | None, details: dict[str, Any]
) -> None:
    """Call it in the transaction that makes the change. `details` must hold no secret."""
    db.add(AuditEvent(user_id=user_id, action=action, workspace_id=workspace_id, details=details))


def newest(db: Transaction, limit: int, workspace_id: str | None = None) -> Sequence[AuditEvent]:
    """Oldest first."""
    events = select(AuditEvent).order_by(AuditEvent.number.desc()).limit(limit)
    if workspace_id:
        events = events.filter_by(workspace_id=workspace_id)
    return db.scalars(events).all()[::-1]
