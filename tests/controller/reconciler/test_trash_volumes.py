"""What becomes of a trashed workspace's files, with the reconciler and scripted sandboxes."""

import asyncio
import contextlib
import itertools
import random
import sqlite3
import time
import uuid

import pytest

from onggi_controller.admin import store as admin_store
from onggi_controller.background.restore_guard import protect_used_volumes
from onggi_controller.background.trash_purger import TrashPurger
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.runtimes.interface import NoRoomForVolumeError
from onggi_controller.runtimes.kubernetes.volumes import lacking_bytes
from onggi_controller.settings import Settings
from onggi_controller.store import (
    activity,
    egress_log,
    purges,
    run_mirror,
    runs,
    secrets,
    sessions,
    snapshots,
    trash,
    warm_pool,
    workspaces,
)
from onggi_controller.store.run_events import RunReport, State
from onggi_schema.api.runs import NewRun
from onggi_schema.api.secrets import NewSecret
from onggi_schema.api.sessions import SessionRequest
from tests.controller.scripted import Rig


@pytest.fixture
def play(tmp_path):
    rig = Rig(tmp_path)
    with contextlib.closing(rig.store):
        yield lambda scenario: asyncio.run(scenario(rig))


async def discard(rig, workspace):
    rig.do(trash.put, workspace.id, rig.user)
    await rig.settle()
    return workspace


async def bring_back(rig, workspace):
    rig.do(trash.restore, workspace.id, rig.user)
    rig.do(workspaces.wake, workspace.id)
    await rig.settle()
    return rig.row(workspace).status, rig.home(workspace)


async def in_state(rig, state):
    if state in ("ready", "hibernated", "archived"):
        return await rig.workspace(state)
    workspace = await rig.workspace("archived" if state == "unpacking" else "ready")
    if state == "failed":
        await rig.runtime.stop(workspace.sandbox_id)
        rig.do(workspaces.change, workspace.id, observed="failed", proven_instance="")
    elif state == "archiving":
        rig.do(snapshots.archive, workspace.id, None)
    elif state == "unpacking":
        rig.do(workspaces.wake, workspace.id)
    else:
        return rig.fork(from_workspace=workspace.id)
    return workspace


@pytest.mark.parametrize(
    "state", ["ready", "hibernated", "archived", "failed", "archiving", "unpacking", "forking"]
)
def test_a_workspace_deleted_at_any_moment_stops_and_comes_back_whole(play, state):
    async def scenario(rig):
        for moment in itertools.count():
            workspace = await in_state(rig, state)
            reached = await rig.settle_despite(
                moment, lambda it=workspace: rig.do(trash.put, it.id, rig.user)
            )
            if not reached:
                await discard(rig, workspace)
            assert rig.row(workspace).sandbox_id not in rig.runtime.running
            assert await bring_back(rig, workspace) == ("ready", b"the files")
            await discard(rig, workspace)
            await rig.clear()
            if not reached:
                return

    play(scenario)


def test_a_secret_is_withdrawn_before_the_worker_is_waited_for(play):
    async def scenario(rig):
        workspace = await rig.workspace()
        secret = NewSecret(value="made-up-value", hosts=["a.test"])
        rig.do(secrets.put, rig.user, workspace.id, "TOKEN", secret, rig.vault.seal)
        rig.do(sessions.add, workspace.id, "tab", SessionRequest(cwd="/home/sandbox").model_dump())
        await rig.settle()
        assert "a.test" in str(rig.runtime.told)
        await discard(rig, workspace)
        [told] = [told for _, name, told in rig.runtime.calls if name == "save_sessions"]
        assert "a.test" not in str(told)

    play(scenario)


def test_a_fork_that_was_asked_for_is_finished_though_its_source_is_deleted(play):
    async def scenario(rig):
        source = await rig.workspace()
        fork = rig.fork(from_workspace=source.id)
        await discard(rig, source)
        assert (rig.home(fork), list(rig.runtime.running)) == (b"the files", [fork.sandbox_id])

    play(scenario)


def test_a_backup_does_not_purge_what_was_restored_and_used_since(play, tmp_path):
    async def scenario(rig):
        used, left = await rig.workspace(), await rig.workspace()
        await bring_back(rig, await discard(rig, left))
        for each in (used, left):
            await discard(rig, each)
        with (
            contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite")) as live,
            contextlib.closing(sqlite3.connect(":memory:")) as backup,
        ):
            live.backup(backup)
            await bring_back(rig, used)
            backup.backup(live)
        await protect_used_volumes(rig.store, rig.runtime)
        rig.do(purges.expire, time.time())
        await rig.settle()
        assert (rig.home(used), rig.row(used).status) == (b"the files", "hibernated")
        assert rig.home(left) is None

    play(scenario)


def test_a_backup_that_is_put_back_expires_nothing_early(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    with contextlib.closing((rig := Rig(tmp_path)).store):
        workspace = asyncio.run(rig.workspace("hibernated"))
        rig.do(workspaces.change, workspace.id, stopped_at=1)
        admin_store.backup(tmp_path / "backup")
    admin_store.restore(tmp_path / "backup")
    with contextlib.closing((rig := Rig(tmp_path)).store):
        assert rig.do(activity.delete_asleep, 2, 10) == []
        assert rig.do(activity.delete_asleep, time.time(), 10) == [workspace.sandbox_id]


def test_a_short_disk_takes_the_oldest_and_no_more_than_it_needs(play):
    async def scenario(rig):
        made = [await discard(rig, await rig.workspace()) for _ in range(4)]
        live = await rig.workspace()
        reconciler = Reconciler(rig.converger)
        trash_purger = TrashPurger(rig.store, rig.runtime, reconciler, Settings())
        rig.runtime.lacks_disk = lambda: len(rig.runtime.homes) > 3
        await asyncio.gather(trash_purger.make_room(), trash_purger.make_room())
        assert [bool(rig.home(each)) for each in made] == [False, False, True, True]
        rig.runtime.lacks_disk = lambda: True
        await trash_purger.make_room()
        assert list(rig.runtime.homes) == [live.sandbox_id]
        await reconciler.close()

    play(scenario)


def test_a_cluster_with_no_room_for_a_claim_gets_the_trashs_but_not_for_a_warm_one(play):
    async def scenario(rig):
        old, new = [await discard(rig, await rig.workspace()) for _ in range(2)]
        create = rig.runtime.create_volume

        async def within_quota(box, shape):
            if len(rig.runtime.homes) >= 2:
                raise NoRoomForVolumeError("no room", 0)
            await create(box, shape)

        rig.runtime.create_volume = within_quota
        rig.do(warm_pool.replenish, {old.shape: 1}, "edition")
        await rig.settle()
        assert len(rig.do(trash.listed, rig.user)) == 2
        await rig.workspace()
        assert (rig.home(old), rig.home(new)) == (None, b"the files")

    play(scenario)


@pytest.mark.parametrize(
    ("resource", "requested", "used", "limited", "lacking"),
    [
        ("persistentvolumeclaims", "1", "2", "2", 0),
        ("persistentvolumeclaims", "1", "0", "0", None),
        ("fast.storageclass.storage.k8s.io/requests.storage", "2Gi", "9Gi", "10Gi", 2**30),
        ("requests.storage", "1Ti", "9Gi", "10Gi", None),
    ],
)
def test_a_quotas_refusal_tells_how_much_room_is_lacking(
    resource, requested, used, limited, lacking
):
    amounts = {"requested": requested, "used": used, "limited": limited}
    figures = ", ".join(f"{word}: {resource}={amount}" for word, amount in amounts.items())
    assert lacking_bytes(f'claim "a" is forbidden: exceeded quota: team, {figures}') == lacking


def fill(db, workspace, user, mark, chance):
    """Rows of many sizes, so that pages split, merge and overflow."""

    def text():
        return mark * chance.choice([1, 5, 30, 400])

    request = SessionRequest(cwd="/home/sandbox", command=[text()]).model_dump()
    sessions.add(db, workspace.id, uuid.UUID(int=chance.getrandbits(128)).hex, request)
    wanted = NewRun(workspace=workspace.id, prompt=text(), command=["true"])
    run = runs.add(db, str(uuid.UUID(int=chance.getrandbits(128))), user, wanted, 1)
    state = State(status="complete", turns=1, tokens=0, events=20)
    events = [{"type": "text", "text": text()} for _ in range(20)]
    run_mirror.record(db, run, RunReport(state=state, events=events))
    run_mirror.finish(db, run, state, text().encode(), "")
    entry = {"time": "", "host": mark, "port": 1, "allowed": False, "reason": "not-listed"}
    egress_log.append(db, workspace.id, {str(chance.random()): entry for _ in range(20)})


def test_a_purge_leaves_no_content_in_sqlites_files(play, tmp_path):
    def stored(mark):
        return sum(each.read_bytes().count(mark.encode()) for each in tmp_path.glob("store.sql*"))

    async def scenario(rig):
        chance = random.Random(1)
        made = {f"private-{letter}-": await rig.workspace() for letter in "abcdef"}
        for mark in chance.choices(list(made), k=90):
            rig.do(fill, made[mark], rig.user, mark, chance)
        for mark, workspace in made.items():
            assert stored(mark)
            rig.delete(workspace)
            await rig.settle()
            await rig.store.scrub()
            assert stored(mark) == 0

    play(scenario)
