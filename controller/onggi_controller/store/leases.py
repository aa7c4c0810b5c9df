"""Which replica may act on a sandbox. A lease runs out if its holder dies."""

import time

from sqlalchemy import delete
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import Lease


def take(db: Transaction, sandbox_id: str, holder: str, seconds: float) -> bool:
    """Takes or renews the lease. Returns False if another replica holds it."""
    lease = db.get(Lease, sandbox_id)
    if lease and lease.holder != holder and lease.until > time.time():
        return False
    db.merge(Lease(sandbox_id=sandbox_id, holder=holder, until=time.time() + seconds))
    return True


def release(db: Transaction, sandbox_id: str, holder: str) -> None:
    db.execute(delete(Lease).filter_by(sandbox_id=sandbox_id, holder=holder))
