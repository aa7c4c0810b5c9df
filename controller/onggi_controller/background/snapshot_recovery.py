"""Rechecks unfinished snapshots at start-up, in case the store was restored from a backup.

A snapshot that is pending in the backup may have been finished since, and be the only copy of a
volume that is gone. An archive that is complete in the backup may have been cancelled since, and
its volume used again.
"""

import logging
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.runtimes.interface import Runtime
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Snapshot, Workspace

_UNDER_WAY = (
    select(Snapshot, Workspace)
    .join(Workspace, Workspace.id == Snapshot.source_id)
    .where(Snapshot.key != "", Workspace.desired != "deleted")
    .where((Snapshot.status == "pending") | (Workspace.archiving == Snapshot.id))
)

log = logging.getLogger(__name__)


async def recheck_unfinished(store: Store, runtime: Runtime) -> None:
    # The store is read before the volumes, so a snapshot that another replica begins is left alone.
    if not (keys := await store.read(lambda db: {each.key for each in db.scalars(_UNDER_WAY)})):
        return
    volumes = {each.sandbox_id for each in await runtime.volumes()}
    for key in await store.write(_recheck, keys, volumes):
        log.warning("snapshot %s may be a last copy; see `onggi admin unknown list`", key)


def _recheck(db: Transaction, keys: set[str], volumes: set[str]) -> Sequence[str]:
    forgotten = []
    for snapshot, source in db.execute(_UNDER_WAY.where(Snapshot.key.in_(keys))).all():
        if snapshot.status == "pending" and source.sandbox_id not in volumes:
            forgotten.append(snapshot.key)
            snapshot.key = ""  # an object that the store has forgotten is never deleted
        elif snapshot.status == "ready" and source.sandbox_id in volumes:
            snapshot.status, snapshot.attempts = "pending", 0
            source.generation += 1
    return forgotten
