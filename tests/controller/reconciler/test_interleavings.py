"""The fault suite's checks, over seeded walks that repeat exactly and reach its rare orders.

At any moment of the reconciler's or the packer's work, an owner may ask for something, the other
of the two may take a step, or a part may fail.
"""

import asyncio
import contextlib
import os
import uuid
from functools import partial
from random import Random

import pytest
from sqlalchemy import select

from onggi_controller.background.restore_guard import protect_used_volumes
from onggi_controller.background.snapshot_collector import collect_garbage
from onggi_controller.background.snapshot_recovery import recheck_unfinished
from onggi_controller.errors import RefusedError, UnavailableError
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.storage.backend import SUFFIX
from onggi_controller.store import forks, sandboxes, snapshot_attempts, snapshots, workspaces
from onggi_controller.store.tables import Snapshot, Workspace
from tests.controller.scripted import Crash, Rig

SEEDS = int(os.environ.get("ONGGI_INTERLEAVINGS", "8"))
STEPS = 60


class Walk(Rig):
    def __init__(self, state, seed):
        self._dice, self._stormy, self._busy = Random(seed), False, set()
        super().__init__(state)
        self.files = {}  # what each workspace must begin with, by its id
        self._watch(self.runtime, "dial")
        self.store.write = partial(self._lose_some_replies, self.store.write)

    async def _lose_some_replies(self, write, *arguments, **options):
        reply = await write(*arguments, **options)
        if self._stormy and self._dice.random() < 0.03:
            raise UnavailableError("the database is cut off")
        return reply

    async def _tick(self, part, name):
        # Nothing can come between the choice of a key and the start of its write.
        if not self._stormy or (part, name) == (self.storage, "write"):
            return
        roll = self._dice.random()
        if roll < 0.2:
            self._request()
        elif roll < 0.3:
            await self._work()
        elif roll < 0.34:
            raise Crash
        elif roll < 0.4 and name in ("create_volume", "start"):
            raise RuntimeFailedError("the disk is full")
        elif roll < 0.4 and part is self.store:
            raise UnavailableError("the database is cut off")
        elif 0.4 < roll < 0.42 and self.runtime.running:
            del self.runtime.running[self._dice.choice(list(self.runtime.running))]

    def _request(self):
        rows = [each for each in self.do(sandboxes.existing) if each.desired != "deleted"]
        row = self._dice.choice(rows) if rows else None
        verbs = [self._write, self._wake, self._wake, self._hibernate, self._archive, self.snapshot]
        verbs += [self._fork, self._create] if len(rows) < 3 else [self.delete]
        with contextlib.suppress(RefusedError):
            (self._dice.choice(verbs) if row else self._create)(row)

    def _create(self, _):
        row = Workspace(id=str(uuid.uuid4()), name="w")
        self.files[self.do(workspaces.create, self.user, row, unique_name=True).id] = b""

    def _fork(self, row):
        self.files[self.fork(from_workspace=row.id).id] = self.files[row.id]

    def _write(self, row):
        if (row.desired, row.observed) == ("running", "ready"):
            self.runtime.homes[row.sandbox_id] += self._dice.randbytes(4)
            self.files[row.id] = self.runtime.homes[row.sandbox_id]

    def _wake(self, row):
        if row.restore_from and row.observed != "starting":
            self.do(forks.retry, row.id)
        self.do(workspaces.wake, row.id)

    def _hibernate(self, row):
        self.do(workspaces.hibernate, row.id, "Asked.")

    def _archive(self, row):
        self.do(snapshots.archive, row.id, None)

    async def _work(self):
        active = self.do(sandboxes.active_sandboxes)
        in_order = [each.sandbox_id for each in self.do(sandboxes.existing)]  # ids are not seeded
        jobs = [(self.converger.converge, each) for each in in_order if each in active]
        jobs += [(self.packer.step, each) for each in self.do(snapshot_attempts.pending)]
        jobs += [(lambda _: collect_garbage(self.store, self.storage), "garbage")]
        if jobs := [(step, key) for step, key in jobs if key not in self._busy]:
            step, key = self._dice.choice(jobs)
            self._busy.add(key)
            try:
                with contextlib.suppress(RefusedError):  # the scheduler would try again
                    await step(key)
            finally:
                self._busy.remove(key)

    async def rage(self):
        for _ in range(STEPS):
            self._stormy = True
            if self._dice.random() < 0.3:
                self._request()
            try:
                await self._work()
            except Crash:
                self._stormy = False
                await protect_used_volumes(self.store, self.runtime)
                await recheck_unfinished(self.store, self.runtime)
        self._stormy = False

    def assert_no_strays(self):
        rows = self.do(sandboxes.existing)
        assert {*self.runtime.running} == {row.sandbox_id for row in rows if row.status == "ready"}
        assert {*self.runtime.homes} == {row.sandbox_id for row in rows if row.has_volume}
        assert not [row for row in rows if row.has_volume and row.status == "archived"]
        keys = self.do(lambda db: set(db.scalars(select(Snapshot.key)))) - {""}
        assert {path.name.removesuffix(SUFFIX) for path in self.objects()} == keys

    async def assert_nothing_lost(self):
        for row in self.do(sandboxes.existing):
            self._wake(row)
        await self.settle()
        for row in self.do(sandboxes.existing):
            # A fork was never promised unless its source was packed.
            if "its source could not be copied" not in row.message:
                assert row.status == "ready", row.message
                assert self.home(row).startswith(self.files[row.id])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_lost_stuck_or_orphaned_in_any_order(tmp_path, monkeypatch, seed):
    # A look that depends on the clock would make a slow machine take another walk.
    monkeypatch.setattr("onggi_controller.reconciler.transfer_watch._CHECK_SECONDS", 600)

    async def scenario():
        for _ in range(3):
            await walk.rage()
            await walk.settle()
            walk.assert_no_strays()
        await walk.assert_nothing_lost()
        await walk.clear()

    walk = Walk(tmp_path, seed)
    with contextlib.closing(walk.store):
        asyncio.run(scenario())
