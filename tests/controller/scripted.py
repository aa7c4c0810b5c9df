"""The real store, reconciler steps, packer and storage over sandboxes that are only a script.

A home is a byte string. Before every store write, runtime verb and storage change is a moment at
which a test can crash the controller or act as the owner.
"""

import asyncio
import hashlib
import socket
import uuid
from functools import partial
from types import SimpleNamespace

from sqlalchemy import select

from onggi_common.channel.calls import Channel, answer
from onggi_controller.background.snapshot_collector import collect_garbage
from onggi_controller.background.snapshot_packer import SnapshotPacker
from onggi_controller.crypto.vault import Vault
from onggi_controller.reconciler.converge import Converger
from onggi_controller.runtimes.interface import Observation, State, Volume
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import StorageError, open_storage
from onggi_controller.store import (
    accounts,
    forks,
    sandboxes,
    snapshot_attempts,
    snapshots,
    trash,
    workspaces,
)
from onggi_controller.store.tables import Snapshot, Workspace
from onggi_schema.api.native import NewWorkspace
from tests.support.stores import StoreRig


class Crash(BaseException):
    pass


class ScriptedRuntime:
    def __init__(self):
        self.homes, self.running, self.told, self.calls = {}, {}, {}, []
        self._marks, self._answering = {}, set()

    def closed(self):
        return {}

    async def observe(self, box):
        if box in self.running:
            return Observation(State.RUNNING, instance=self.running[box])
        return Observation(State.STOPPED if box in self.homes else State.GONE)

    async def create_volume(self, box, shape):
        self.homes.setdefault(box, b"")

    async def start(self, box, shape, bare=False):
        assert box in self.homes
        self.running.setdefault(box, uuid.uuid4().hex)

    def lacks_disk(self):
        return False

    async def assign(self, volume):
        self._marks[volume.sandbox_id] = volume

    async def volumes(self):
        return [self._marks.get(box, Volume(box, "")) for box in self.homes]

    async def stop(self, box):
        self.running.pop(box, None)
        self.told.pop(box, None)

    async def destroy(self, box):
        self.running.pop(box, None)
        self.homes.pop(box, None)

    async def dial(self, box, service):
        if box not in self.running:
            raise ConnectionRefusedError("it is stopped")
        plain = "configure probe proof broker prepare install save_sessions revive_sessions"
        handlers = {name: partial(self._note, box, name) for name in plain.split()}
        handlers["pack_home"] = partial(self._pack, box)
        handlers["unpack_home"] = partial(self._unpack, box)
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        self._answering.add(asyncio.create_task(answer(handlers, *theirs)))
        return Channel(*ours)

    async def _note(self, box, name, arguments, channel):
        if name == "configure":
            self.told[box] = arguments
        self.calls.append((box, name, self.told.get(box)))
        return {"seen": True}

    async def _pack(self, box, arguments, channel):
        self.calls.append((box, "pack_home", self.told.get(box)))
        home = self.homes[box]
        await channel.reply({})
        await channel.send(home)
        await channel.send(b"")
        return {"sha256": hashlib.sha256(home).hexdigest()}

    async def _unpack(self, box, arguments, channel):
        self.calls.append((box, "unpack_home", self.told.get(box)))
        self.homes[box] = b""
        await channel.reply({})
        while chunk := await channel.receive():
            self.homes[box] += chunk
        return {}


class Rig(StoreRig):
    def __init__(self, state):
        settings = Settings(disk_reserve="0")
        super().__init__(state, settings)
        self.use_no_thread()
        self.folder, self.vault = state / "snapshots", Vault(b"key")
        self.runtime = ScriptedRuntime()
        self.storage, self.storage_is_down = open_storage(settings, state), False
        self._countdown, self._then = -1, None
        self._watch(self.store, "write")
        self._watch(self.runtime, "create_volume", "start", "stop", "destroy")
        self._watch(self.storage, "write", "delete")
        self.converger = Converger(self.store, self.runtime, settings, 1, self.vault, self.storage)
        idle = SimpleNamespace(storage=self.storage, nudge=lambda _: None, ensure=lambda _: None)
        self.packer = SnapshotPacker(self.store, self.runtime, idle)
        self.user = self.new_user("owner")

    def _watch(self, part, *names):
        async def watched(name, action, *arguments, **options):
            await self._tick(part, name)
            if part is self.storage and self.storage_is_down:
                raise StorageError("the storage is down")
            return await action(*arguments, **options)

        for name in names:
            setattr(part, name, partial(watched, name, getattr(part, name)))

    async def _tick(self, part, name):
        self._countdown -= 1
        if self._countdown == -1:
            self._then()

    def new_user(self, name):
        return self.do(accounts.create_key, name, "default")[1].user_id

    def row(self, workspace):
        return self.do(workspaces.find, workspace.id)

    def home(self, workspace):
        return self.runtime.homes.get(self.row(workspace).sandbox_id)

    def objects(self):
        return {path for path in self.folder.rglob("*") if path.is_file()}

    async def settle(self):
        """Work as a controller does that has only the store to go by."""
        for _ in range(100):
            outcomes = []
            for box in self.do(sandboxes.active_sandboxes):
                outcomes.append(await self.converger.converge(box))
            for each in self.do(snapshot_attempts.pending):
                outcomes.append(await self.packer.step(each))
            if set(outcomes) <= {None} and all(row.settled for row in self.do(sandboxes.existing)):
                if not self.storage_is_down:
                    await collect_garbage(self.store, self.storage)
                return
        raise AssertionError("it never came to rest")

    async def settle_despite(self, moment, event=None):
        """Crash at that moment, or have `event` happen. False if there were not that many."""

        def crash():
            raise Crash

        self._countdown, self._then = moment, event or crash
        try:
            await self.settle()
        except Crash:
            await self.settle()
        reached, self._countdown = self._countdown < 0, -1
        if event:  # it may have come while the storage was tidied, which is last
            await self.settle()
        return reached

    async def workspace(self, status="ready", **values):
        row = Workspace(id=str(uuid.uuid4()), name="w", disk_bytes=2**30, **values)
        row.cpu_millicores, row.memory_bytes = 500, 2**30
        row = self.do(workspaces.create, self.user, row, unique_name=True)
        await self.settle()
        self.runtime.homes[row.sandbox_id] = b"the files"
        if status == "hibernated":
            self.do(workspaces.hibernate, row.id, "Asked.")
        elif status == "archived":
            self.do(snapshots.archive, row.id, None)
        await self.settle()
        assert self.row(row).status == status
        return self.row(row)

    def snapshot(self, workspace, user=None):
        return self.do(snapshots.take, str(uuid.uuid4()), user or self.user, workspace.id, None)

    def fork(self, user=None, **source):
        wanted = NewWorkspace(name="fork", **source)
        return self.do(forks.create, str(uuid.uuid4()), user or self.user, wanted, {}, self.vault)

    def delete(self, workspace):
        self.do(trash.purge, workspace.id, self.user)

    async def clear(self):
        """Delete everything as its owner would, and insist that nothing is left."""
        for each in self.do(sandboxes.existing):
            self.delete(each)
        for each in self.do(snapshots.listed, self.user):
            self.do(snapshots.delete, each.id, self.user)
        await self.settle()
        live = select(Snapshot).where(Snapshot.status != "failed")
        assert self.do(lambda db: db.scalars(live).all()) == []
        await self.storage.sweep(-1)
        assert (self.runtime.homes, self.runtime.running, self.objects()) == ({}, {}, set())
