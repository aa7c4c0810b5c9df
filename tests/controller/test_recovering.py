"""What a server makes of a store that is older than its volumes."""

import asyncio
import contextlib
import uuid

import pytest

from onggi_controller.recovering import spare_used_volumes
from onggi_controller.runtimes.local import LocalRuntime
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, observing
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace


@pytest.mark.parametrize(
    ("owned", "row", "marked", "forgotten"),
    [
        (False, {}, True, True),
        (False, {}, False, False),
        (True, {"restore_from": "snapshot"}, True, True),
        (True, {"restore_from": "snapshot"}, False, False),
        (True, {"restore_from": "snapshot", "spare_volume": True}, True, False),
        (True, {}, True, False),
    ],
    ids=["warm-used", "warm", "unpacking-used", "unpacking", "archiving", "ordinary"],
)
def test_a_used_volume_that_would_be_wiped_is_forgotten(tmp_path, owned, row, marked, forgotten):
    runtime, sandbox = LocalRuntime(tmp_path, 0), str(uuid.uuid4())
    runtime.folder(sandbox).home.mkdir(parents=True)

    def add(db):
        owner = accounts.create_key(db, "user", "default")[1].user if owned else None
        db.add(Workspace(id="w", name="w", sandbox_id=sandbox, owner=owner, has_volume=True, **row))

    async def start(store):
        await store.write(add)
        if marked:
            await runtime.assign(sandbox, "w")
        await spare_used_volumes(store, runtime)
        return await store.read(observing.existing)

    with contextlib.closing(Store.open(tmp_path, Settings())) as store:
        rows = asyncio.run(start(store))
    assert (sandbox not in [each.sandbox_id for each in rows]) == forgotten
    assert [each.has_volume for each in rows] == ([not forgotten] if owned or not forgotten else [])
