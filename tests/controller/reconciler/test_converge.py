"""The reconciler over the real store and local runtime, with one fault put in at a time."""

import asyncio
import contextlib
import itertools
import os
import signal

import pytest
from sqlalchemy import delete

from onggi_controller.reconciler.boot import MAX_START_ATTEMPTS
from onggi_controller.runtimes.interface import Observation, State
from onggi_controller.runtimes.local import LocalRuntime
from onggi_controller.settings import Settings
from onggi_controller.store import workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Uptime
from tests.controller.local_rig import LocalRig
from tests.local.machine import pid_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.sandbox


class CrashError(Exception):
    pass


class CrashingStore(Store):
    """Dies instead of one of its writes."""

    writes_left = -1

    async def write(self, *arguments, **options):
        self.writes_left -= 1
        if self.writes_left == -1:
            raise CrashError
        return await super().write(*arguments, **options)


class UnsureRuntime(LocalRuntime):
    unsure = False

    async def observe(self, sandbox_id):
        return (
            Observation(State.UNKNOWN, "no answer")
            if self.unsure
            else await super().observe(sandbox_id)
        )


class ThrottledRuntime(LocalRuntime):
    throttled = True

    async def start(self, sandbox_id, shape, bare):
        if self.throttled:
            raise ConnectionError("too many requests")
        await super().start(sandbox_id, shape, bare=bare)


class SlowRuntime(LocalRuntime):
    """Is seen starting once after each start, as a pod is."""

    fresh = False

    async def start(self, sandbox_id, shape, bare):
        await super().start(sandbox_id, shape, bare=bare)
        self.fresh = True

    async def observe(self, sandbox_id):
        fresh, self.fresh = self.fresh, False
        return Observation(State.STARTING) if fresh else await super().observe(sandbox_id)


class CrossWiredRuntime(LocalRuntime):
    """Asks another workspace's sidekick, which is how a probe that escaped would look."""

    other = None

    async def dial(self, sandbox_id, service):
        crossed = self.other if service == "sidekick" else None
        return await super().dial(crossed or sandbox_id, service)


class ForgetfulRuntime(LocalRuntime):
    """Its sidekick is killed once, after it has seen the probe and before it is asked."""

    probed = killed = False

    async def dial(self, sandbox_id, service):
        self.probed |= service == "worker"
        if service == "sidekick" and self.probed and not self.killed:
            self.killed = True
            os.kill(sidekick := pid_of(self.folder(sandbox_id), "onggi_sidekick"), signal.SIGKILL)
            eventually(lambda: not os.path.exists(f"/proc/{sidekick}"))
        return await super().dial(sandbox_id, service)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")

    def opened(runtime_class=LocalRuntime):
        return LocalRig(state, Settings(), runtime_class, CrashingStore).opened()

    return opened


def test_a_crash_before_any_write_converges(rig):
    async def scenario():
        async with rig() as it:
            for survived in itertools.count():
                workspace = await it.add()
                it.store.writes_left = survived
                with contextlib.suppress(CrashError):
                    await it.converge(workspace)
                    break
                assert (await it.converge(workspace)).status == "ready"
            assert survived >= 3

    asyncio.run(scenario())


def test_nothing_is_concluded_while_the_runtime_is_unsure(rig):
    async def scenario():
        async with rig(UnsureRuntime) as it:
            ready = await it.converge(await it.add())
            it.runtime.unsure = True
            assert await it.converger.converge(ready.sandbox_id)
            waiting = await it.add()
            assert await it.converger.converge(waiting.sandbox_id)
            assert (await it.store.read(workspaces.get, waiting.id)).message == "no answer"
            it.runtime.unsure = False
            assert (await it.converge(ready)).proven_instance == ready.proven_instance

    asyncio.run(scenario())


def test_a_throttled_start_says_so_and_is_tried_until_the_time_is_up(rig):
    async def scenario():
        async with rig(ThrottledRuntime) as it:
            patient, late = await it.add(), await it.add()
            await it.store.write(workspaces.change, late.id, starting_since=0)
            failed = await it.converge(late)
            assert (failed.status, "too many requests" in failed.message) == ("failed", True)
            for _ in range(MAX_START_ATTEMPTS + 1):
                assert await it.converger.converge(patient.sandbox_id)
            waiting = await it.store.read(workspaces.get, patient.id)
            assert (waiting.status, waiting.message) == ("starting", "too many requests")
            it.runtime.throttled = False
            assert (await it.converge(patient)).status == "ready"

    asyncio.run(scenario())


def test_a_start_that_a_long_outage_held_up_gets_its_full_time(rig):
    async def scenario():
        async with rig(SlowRuntime) as it:
            workspace = await it.add()
            await it.store.write(workspaces.change, workspace.id, starting_since=0)
            assert (await it.converge(workspace)).status == "ready"

    asyncio.run(scenario())


def test_a_sandbox_that_died_starts_again_and_proves_its_fence_anew(rig):
    async def scenario():
        async with rig() as it:
            before = await it.converge(await it.add())
            await it.runtime.stop(before.sandbox_id)
            after = await it.converge(before)
            assert after.status == "ready"
            assert after.proven_instance not in ("", before.proven_instance)
            assert after.last_stop.startswith("Restarted")

    asyncio.run(scenario())


def test_waking_never_passes_off_an_unfinished_install_as_ready(rig):
    async def scenario():
        async with rig() as it:
            workspace = await it.add()
            await it.store.write(workspaces.change, workspace.id, install_phase="open")
            assert (await it.converge(workspace)).status == "failed"
            for _ in range(2):
                await it.store.write(workspaces.wake, workspace.id)
                woken = await it.converge(workspace)
                assert (woken.status, "did not finish" in woken.message) == ("failed", True)

    asyncio.run(scenario())


def test_a_lost_volume_is_reported_and_never_made_afresh(rig):
    async def scenario():
        async with rig() as it:
            workspace = await it.converge(await it.add())
            await it.runtime.destroy(workspace.sandbox_id)
            failed = await it.converge(workspace)
            assert (failed.status, "volume is missing" in failed.message) == ("failed", True)
            await it.store.write(workspaces.wake, workspace.id)
            assert (await it.converge(workspace)).status == "failed"
            assert (await it.runtime.observe(workspace.sandbox_id)).state is State.GONE

    asyncio.run(scenario())


def test_a_workspace_that_cannot_prove_its_fence_is_stopped(rig):
    async def scenario():
        async with rig(CrossWiredRuntime) as it:
            it.runtime.other = (await it.converge(await it.add())).sandbox_id
            failed = await it.converge(await it.add())
            assert (failed.status, "egress proxy" in failed.message) == ("failed", True)
            assert (await it.runtime.observe(failed.sandbox_id)).state is State.STOPPED

    asyncio.run(scenario())


def test_a_volume_that_the_store_does_not_know_is_kept(rig):
    async def scenario():
        async with rig() as it:
            workspace = await it.converge(await it.add())
            await it.store.write(lambda db: db.execute(delete(Uptime)))
            await it.store.write(lambda db: db.delete(workspaces.get(db, workspace.id)))
            assert await it.converge(workspace) is None
            assert (await it.runtime.observe(workspace.sandbox_id)).state is State.RUNNING

    asyncio.run(scenario())


def test_a_sidekick_that_restarts_during_the_proof_fails_no_workspace(rig):
    async def scenario():
        async with rig(ForgetfulRuntime) as it:
            assert (await it.converge(await it.add())).status == "ready"
            assert it.runtime.killed

    asyncio.run(scenario())
