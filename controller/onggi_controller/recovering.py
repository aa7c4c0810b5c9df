"""Guards against a store that was restored to an older state, before the server acts on it.

Such a store may list as warm a sandbox that has since been given to someone. The pool would delete
that volume, or give it to someone else.
"""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.runtimes.interface import Runtime
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace

_WARM = select(Workspace).where(Workspace.owner_id.is_(None))

log = logging.getLogger(__name__)


async def spare_used_volumes(store: Store, runtime: Runtime) -> None:
    if not await store.read(lambda db: db.scalars(_WARM).first()):
        return
    # A claim is stored before its volume is marked, so another replica's is never taken for one.
    used = {each.sandbox_id for each in await runtime.volumes() if each.workspace_id}
    for sandbox_id in await store.write(_forget_warm, used):
        log.warning("volume %s holds someone's work; see `onggi admin unknown list`", sandbox_id)


def _forget_warm(db: Transaction, used: set[str]) -> list[str]:
    rows = [each for each in db.scalars(_WARM) if each.sandbox_id in used]
    for row in rows:
        db.delete(row)
    return [row.sandbox_id for row in rows]
