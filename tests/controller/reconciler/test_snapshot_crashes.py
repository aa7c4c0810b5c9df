"""Snapshots, forks and archives, with a crash or an owner's request at every moment in turn."""

import asyncio
import contextlib
import itertools
import uuid

import pytest

from onggi_controller.background.snapshot_collector import collect_garbage
from onggi_controller.store import snapshots, workspaces
from onggi_controller.store.tables import Workspace
from tests.controller.scripted import Rig


@pytest.fixture
def at_every_moment(tmp_path):
    def run(scenario, at_least):
        async def each_in_turn():
            for moment in itertools.count():
                reached = await scenario(rig, moment)
                await rig.clear()
                if not reached:
                    break
            return moment

        rig = Rig(tmp_path)
        with contextlib.closing(rig.store):
            assert asyncio.run(each_in_turn()) >= at_least

    return run


@pytest.mark.parametrize(("status", "moments"), [("ready", 3), ("hibernated", 7)])
def test_a_snapshot_survives_a_crash_and_leaves_its_workspace_as_it_was(
    at_every_moment, status, moments
):
    async def scenario(rig, moment):
        source = await rig.workspace(status)
        running = dict(rig.runtime.running)
        snapshot = rig.snapshot(source)
        assert rig.do(snapshots.listed, rig.user) == []
        reached = await rig.settle_despite(moment)
        assert [each.id for each in rig.do(snapshots.listed, rig.user)] == [snapshot.id]
        assert (rig.row(source).status, rig.runtime.running) == (status, running)
        assert rig.row(source).stopped_at == source.stopped_at
        assert [b"the files" in path.read_bytes() for path in rig.objects()] == [True]
        return reached

    at_every_moment(scenario, moments)


def test_a_fork_survives_a_crash(at_every_moment):
    async def scenario(rig, moment):
        fork = rig.fork(from_workspace=(await rig.workspace()).id)
        reached = await rig.settle_despite(moment)
        assert (rig.row(fork).status, rig.home(fork)) == ("ready", b"the files")
        assert (len(rig.runtime.homes), rig.objects()) == (2, set())
        return reached

    at_every_moment(scenario, 12)


def test_archiving_and_waking_survive_a_crash(at_every_moment):
    async def scenario(rig, moment):
        workspace = await rig.workspace()
        rig.do(snapshots.archive, workspace.id, None)
        in_archiving = await rig.settle_despite(moment)
        assert (rig.row(workspace).status, rig.runtime.homes) == ("archived", {})
        assert len(rig.objects()) == 1
        asleep = rig.row(workspace)
        rig.do(workspaces.wake, workspace.id)
        in_waking = await rig.settle_despite(moment)
        assert (rig.row(workspace).status, rig.home(workspace)) == ("ready", b"the files")
        assert (len(rig.runtime.homes), rig.objects()) == (1, set())
        assert asleep.sandbox_id not in rig.runtime.homes  # which a backup of the store may name
        return in_archiving or in_waking

    at_every_moment(scenario, 12)


def test_use_at_any_moment_of_archiving_loses_no_write(at_every_moment):
    async def scenario(rig, moment):
        workspace = await rig.workspace()
        rig.do(snapshots.archive, workspace.id, None)

        def use():
            if not rig.do(workspaces.wake, workspace.id).restore_from:
                expected.append(b" and more")
                rig.runtime.homes[workspace.sandbox_id] += b" and more"

        expected = [b"the files"]
        if reached := await rig.settle_despite(moment, use):
            assert (rig.row(workspace).status, rig.home(workspace)) == ("ready", b"".join(expected))
            assert (len(rig.runtime.homes), rig.objects()) == (1, set())
        return reached

    at_every_moment(scenario, 12)


@pytest.mark.parametrize("doing", ["archiving", "waking"])
def test_delete_works_at_any_moment_and_leaves_nothing(at_every_moment, doing):
    async def scenario(rig, moment):
        if doing == "archiving":
            rig.do(snapshots.archive, (workspace := await rig.workspace()).id, None)
        else:
            rig.do(workspaces.wake, (workspace := await rig.workspace("archived")).id)
        if reached := await rig.settle_despite(moment, lambda: rig.delete(workspace)):
            assert (rig.row(workspace).observed, rig.runtime.homes) == ("deleted", {})
        return reached

    at_every_moment(scenario, 7)


def test_archiving_again_at_any_moment_of_a_restore_loses_nothing(at_every_moment):
    async def scenario(rig, moment):
        workspace = await rig.workspace("archived")
        rig.do(workspaces.wake, workspace.id)
        if reached := await rig.settle_despite(
            moment, lambda: rig.do(snapshots.archive, workspace.id, None)
        ):
            assert (rig.row(workspace).status, rig.runtime.homes) == ("archived", {})
            assert [b"the files" in path.read_bytes() for path in rig.objects()] == [True]
        return reached

    at_every_moment(scenario, 7)


@pytest.mark.parametrize("doing", ["creating", "waking"])
def test_hibernating_at_any_moment_of_a_start_leaves_no_volume_unrecorded(at_every_moment, doing):
    async def scenario(rig, moment):
        if doing == "creating":
            workspace = Workspace(id=str(uuid.uuid4()), name="w")
            rig.do(workspaces.create, rig.user, workspace, unique_name=True)
        else:
            rig.do(workspaces.wake, (workspace := await rig.workspace("archived")).id)
        reached = await rig.settle_despite(
            moment, lambda: rig.do(workspaces.hibernate, workspace.id, "Asked.")
        )
        row = rig.row(workspace)
        assert list(rig.runtime.homes) == ([row.sandbox_id] if row.has_volume else [])
        return reached

    at_every_moment(scenario, 4)


def test_an_archive_that_is_cancelled_as_it_is_packed_leaves_no_object(tmp_path):
    async def wake_and_tidy(*arguments):
        rig.runtime.dial = dial
        rig.do(workspaces.wake, workspace.id)
        await collect_garbage(rig.store, rig.storage)
        return await dial(*arguments)

    async def scenario():
        archive = rig.do(snapshots.archive, workspace.id, None).archiving
        while not rig.row(workspace).proven_instance:
            await rig.converger.converge(workspace.sandbox_id)
        rig.runtime.dial = wake_and_tidy
        await rig.packer.step(archive)
        await rig.settle()

    rig = Rig(tmp_path)
    with contextlib.closing(rig.store):
        workspace, dial = asyncio.run(rig.workspace("hibernated")), rig.runtime.dial
        asyncio.run(scenario())
        assert (rig.row(workspace).status, rig.objects()) == ("ready", set())
