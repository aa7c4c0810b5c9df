"""Protects volumes from a store that was restored from a backup, before the server acts on it.

An old store can be wrong in three ways. It may think that a volume with someone's work in it is
warm, or still has a snapshot to be unpacked over it; the store then forgets that volume, and an
operator can adopt it. It may think that a workspace's install window is open or still to come; the
window is then closed. Or it may have a workspace in the trash that has since been restored and
used; the workspace is then restored again.
"""

import logging
import time
import uuid

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.runtimes.interface import Runtime
from onggi_controller.store import trash
from onggi_controller.store.database import Store
from onggi_controller.store.tables import IN_TRASH, Workspace

_TO_FILL = (Workspace.restore_from != "") & ~Workspace.spare_volume
_THOUGHT_UNUSED = select(Workspace).where(
    Workspace.owner_id.is_(None) | (_TO_FILL & Workspace.observed.not_in(["archived", "deleted"]))
)
_THOUGHT_EMPTY = select(Workspace).where(
    Workspace.owner_id.is_not(None),
    Workspace.install_phase != "done",
    Workspace.observed != "deleted",
)
_THOUGHT_TRASHED = select(Workspace).where(IN_TRASH)

log = logging.getLogger(__name__)


async def protect_used_volumes(store: Store, runtime: Runtime) -> None:
    doubted = (_THOUGHT_UNUSED, _THOUGHT_EMPTY, _THOUGHT_TRASHED)
    if not await store.read(lambda db: any(db.scalar(each.limit(1)) for each in doubted)):
        return
    # A volume is marked only after the store records its use, so this never undoes the work of
    # another replica.
    marked = [each for each in await runtime.volumes() if each.workspace_id]
    await store.write(_close_windows, {each.sandbox_id for each in marked if not each.empty})
    if restored := {each.sandbox_id: each.restores for each in marked if each.restores}:
        await store.write(_restore_again, restored)
    used = {each.sandbox_id for each in marked}
    for sandbox_id in await store.write(_forget, used):
        log.warning("volume %s holds someone's work; see `onggi admin unknown list`", sandbox_id)


def _close_windows(db: Transaction, filled: set[str]) -> None:
    for row in db.scalars(_THOUGHT_EMPTY).all():
        if row.sandbox_id in filled:
            row.install_phase, row.has_volume, row.used, row.message = "done", True, True, ""
            row.starting_since, row.start_attempts = time.time(), 0
            row.generation += 1


def _restore_again(db: Transaction, restores: dict[str, int]) -> None:
    for row in db.scalars(_THOUGHT_TRASHED).all():
        if restores.get(row.sandbox_id, 0) > row.restores:
            trash.bring_back(db, row)
            row.restores = restores[row.sandbox_id]


def _forget(db: Transaction, used: set[str]) -> list[str]:
    rows = {
        each.sandbox_id: each for each in db.scalars(_THOUGHT_UNUSED) if each.sandbox_id in used
    }
    for row in rows.values():
        if row.owner_id:
            row.sandbox_id, row.has_volume = str(uuid.uuid4()), False
            row.generation += 1
        else:
            db.delete(row)
    return list(rows)
