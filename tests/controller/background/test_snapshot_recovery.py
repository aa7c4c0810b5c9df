"""A store that was backed up at any moment of an archiving never costs the newest files."""

import asyncio
import contextlib
import sqlite3

import pytest

from onggi_controller.background.snapshot_recovery import recheck_unfinished
from onggi_controller.store import snapshots, workspaces
from tests.controller.scripted import Rig


@pytest.mark.parametrize("since", ["archived", "used"])
def test_restoring_a_backup_from_the_midst_of_archiving_loses_nothing(tmp_path, since):
    async def scenario(moment):
        workspace = await rig.workspace("hibernated")
        rig.do(snapshots.archive, workspace.id, None)
        newest = b"the files"

        def back_up():
            nonlocal newest
            live.backup(backup)
            if since == "used" and not rig.row(workspace).restore_from:
                rig.do(workspaces.wake, workspace.id)
                newest = rig.runtime.homes[workspace.sandbox_id] = b"newer files"

        if not await rig.settle_despite(moment, back_up):
            return False
        backup.backup(live)
        await recheck_unfinished(rig.store, rig.runtime)
        await rig.settle()
        copies = [*rig.runtime.homes.values(), *(path.read_bytes() for path in rig.objects())]
        assert any(newest in each for each in copies), moment
        rig.delete(workspace)
        await rig.settle()
        for path in rig.objects():
            path.unlink()
        return True

    async def each_in_turn():
        moment = 0
        while await scenario(moment):
            moment += 1
        return moment

    rig = Rig(tmp_path)
    with (
        contextlib.closing(rig.store),
        contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite")) as live,
        contextlib.closing(sqlite3.connect(":memory:")) as backup,
    ):
        assert asyncio.run(each_in_turn()) >= 7
