"""What a server makes of a store that is older than its volumes."""

import asyncio
import contextlib
import json
import uuid
from dataclasses import replace
from unittest import mock

import pytest

from onggi_controller.admin import unknown
from onggi_controller.background.restore_guard import protect_used_volumes
from onggi_controller.runtimes.interface import Observation, State, Volume
from onggi_controller.runtimes.local import LocalRuntime
from onggi_controller.runtimes.registry import RUNTIMES
from onggi_controller.server import process
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, activity, ownership, sandboxes, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace
from tests.controller.scripted import Rig, ScriptedRuntime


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
            await runtime.assign(Volume(sandbox, "w"))
        await protect_used_volumes(store, runtime)
        return await store.read(sandboxes.existing)

    with contextlib.closing(Store.open(tmp_path, Settings())) as store:
        rows = asyncio.run(start(store))
    assert (sandbox not in [each.sandbox_id for each in rows]) == forgotten
    assert [each.has_volume for each in rows] == ([not forgotten] if owned or not forgotten else [])


class MarkingRuntime(ScriptedRuntime):
    """Keeps real marks, and its installs finish at once."""

    def __init__(self, state):
        super().__init__()
        self._local = LocalRuntime(state, 0)
        self.assign, self.volumes = self._local.assign, self._local.volumes

    async def create_volume(self, box, shape):
        await super().create_volume(box, shape)
        self._local.folder(box).home.mkdir(parents=True, exist_ok=True)

    async def _note(self, box, name, arguments, channel):
        done = {"state": "done", "tool": "node", "output": ""}
        return await super()._note(box, name, arguments, channel) | done


@pytest.mark.parametrize("finished", [True, False], ids=["restored", "restarted"])
@pytest.mark.parametrize("phase", ["pending", "open", "closing"])
def test_the_install_window_opens_only_on_an_empty_volume(tmp_path, monkeypatch, phase, finished):
    monkeypatch.setattr("tests.controller.scripted.ScriptedRuntime", lambda: runtime)
    runtime = MarkingRuntime(tmp_path)
    rig = Rig(tmp_path)

    async def scenario():
        row = Workspace(id="w", name="w", spec={"dependencies": ["node"]})
        row = rig.do(workspaces.create, rig.user, row, unique_name=True)
        while (backup := rig.row(row)).install_phase != phase:
            await rig.converger.converge(row.sandbox_id)
        if finished:
            await rig.settle()
            runtime.homes[row.sandbox_id] = b"the files"
            rig.do(lambda db: db.merge(backup))
        before = dict(runtime.running)
        runtime.calls.clear()
        await protect_used_volumes(rig.store, runtime)
        await rig.settle()
        assert (rig.row(row).status, rig.row(row).used) == ("ready", finished)
        opened = any(told and told["installUntil"] for _, _, told in runtime.calls)
        assert opened == (not finished and phase != "closing")
        assert (runtime.running == before) == finished
        assert rig.home(row) == (b"the files" if finished else b"")

    with contextlib.closing(rig.store):
        asyncio.run(scenario())


class EagerRuntime(ScriptedRuntime):
    """As a cluster may, it reports a sandbox at once and then fails to list its volumes."""

    async def open(self, on_change):
        for box in self.homes:
            on_change(box)

    async def close(self):
        pass

    async def volumes(self):
        await asyncio.sleep(0.5)
        raise TimeoutError


@pytest.mark.sandbox
def test_nothing_is_acted_on_until_the_store_is_checked(tmp_path, monkeypatch, network):
    runtime = EagerRuntime()
    runtime.homes["used"] = b"the files"
    monkeypatch.setitem(RUNTIMES, "local", replace(RUNTIMES["local"], create=lambda *_: runtime))
    with contextlib.closing(Store.open(tmp_path, Settings())) as store:
        retired = Workspace(id="w", name="", sandbox_id="used", desired="deleted", has_volume=True)
        asyncio.run(store.write(lambda db: db.add(retired)))
    with network.entered(), pytest.raises(TimeoutError):
        asyncio.run(process.serve(tmp_path, Settings(), "127.0.0.1", 0))
    assert runtime.homes == {"used": b"the files"}


@pytest.mark.parametrize("status", ["hibernated", "failed"])
def test_a_sandbox_that_comes_up_after_its_stop_is_stopped_again(tmp_path, status):
    async def scenario():
        row = await rig.workspace("hibernated" if status == "hibernated" else "ready")
        rig.do(sandboxes.record, row, observed=status, stopped_at=1.0)
        await rig.runtime.start(row.sandbox_id, row.shape)
        with mock.patch.object(rig.runtime, "observe", return_value=Observation(State.UNKNOWN)):
            assert await rig.converger.converge(row.sandbox_id)
        assert rig.runtime.running
        assert await rig.converger.converge(row.sandbox_id) is None
        assert (rig.runtime.running, rig.row(row).status, rig.home(row)) == (
            {},
            status,
            b"the files",
        )
        assert rig.do(activity.delete_asleep, 2.0, 1) == []
        assert "running" in rig.row(row).last_stop

    rig = Rig(tmp_path)
    with contextlib.closing(rig.store):
        asyncio.run(scenario())


def test_an_unknown_archive_is_not_said_to_be_its_old_owners(tmp_path, monkeypatch, capsys):
    rig = Rig(tmp_path)
    with contextlib.closing(rig.store):
        workspace = asyncio.run(rig.workspace("archived"))
        rig.new_user("heir")
        rig.do(ownership.transfer, workspace.id, rig.user, "heir")
    monkeypatch.setattr(unknown, "_storage", lambda: rig.storage)
    monkeypatch.setattr(unknown, "state_directory", lambda: tmp_path)
    monkeypatch.setattr(unknown, "transaction", contextlib.nullcontext)
    monkeypatch.setattr(unknown, "_known", lambda _: set())
    unknown.list_unknown(as_json=True)
    (row,) = json.loads(capsys.readouterr().out)
    assert {k: v for k, v in row.items() if "owner" in k} == {"owner_when_packed": "owner"}
