"""Verdicts of idleness over the real store, reconciler and local runtime, step by step."""

import asyncio
import contextlib
import time
from dataclasses import replace

import pytest

from onggi_common.channel.calls import CallError
from onggi_controller.runtimes.interface import State
from onggi_controller.runtimes.local import LocalRuntime, host
from onggi_controller.sandbox.activity import ask_both
from onggi_controller.services.context import Context
from onggi_controller.services.idle import check_idle, check_idle_forever
from onggi_controller.services.retirement import retire
from onggi_controller.services.workspaces import hibernate
from onggi_controller.settings import Settings
from onggi_controller.store import activity, workspaces
from tests.controller.local_rig import LocalRig

pytestmark = pytest.mark.sandbox

DAY = 86400
AT_ONCE = Settings(idle_timeout=1e-9)


class FaultyRuntime(LocalRuntime):
    worker_fault = None

    async def dial(self, sandbox_id, service):
        if self.worker_fault and service == "worker":
            raise self.worker_fault
        return await super().dial(sandbox_id, service)


class ByHand:
    """A reconciler that takes no step until the test does."""

    def __init__(self, storage):
        self.storage = storage

    def nudge(self, _sandbox_id):
        pass


class Rig(LocalRig):
    def __init__(self, state):
        super().__init__(state, AT_ONCE, FaultyRuntime)
        by_hand = ByHand(self.storage)
        self.context = Context(self.store, self.runtime, by_hand, None, AT_ONCE, self.vault)

    async def now(self):
        return await self.store.read(workspaces.find, self.made.id)

    async def judge_until_idle(self):
        while (workspace := await self.now()).desired == "running":
            await check_idle(self.context, workspace)

    async def hibernate(self):
        await hibernate(self.context, self.made, "Asked.")
        return await self.converge(self.made)


@pytest.fixture
def on_a_workspace(tmp_path):
    async def run(scenario):
        async with Rig(tmp_path).opened() as rig:
            rig.made = await rig.add()
            await rig.converge(rig.made)
            await scenario(rig)

    return lambda scenario: asyncio.run(run(scenario))


def test_doubt_and_late_use_keep_a_workspace_awake(on_a_workspace):
    async def scenario(rig):
        instance = (await rig.now()).proven_instance
        for fault, words in (
            (ConnectionRefusedError(), "a worker that does not answer"),
            (CallError("unsupported", "older"), "a worker that cannot report"),
            (CallError("failed", "broken"), "a worker whose report failed"),
        ):
            rig.runtime.worker_fault = fault
            await check_idle(rig.context, await rig.now())
            workspace = await rig.now()
            assert (workspace.desired, words in workspace.held_awake_by[0]) == ("running", True)
        rig.runtime.worker_fault = None

        seen = await rig.now()
        await rig.store.write(activity.use, seen.id)  # through another replica
        await rig.store.write(activity.hibernate_if_unused, seen, "Too late.")
        assert (await rig.now()).desired == "running"

        await rig.judge_until_idle()
        await rig.store.write(activity.use, seen.id)
        assert (await rig.converge(rig.made)).proven_instance == instance

        await rig.judge_until_idle()
        with contextlib.closing(await rig.runtime.dial(seen.sandbox_id, "worker")) as channel:
            tab = {"name": "late", "cwd": ".", "command": ["sleep", "600"], "cols": 80, "rows": 24}
            await channel.call("create_session", tab)
        # The call returns at the fork, when the child still looks like the keeper.
        while "the command sleep" not in (await ask_both(rig.runtime, seen.sandbox_id)).holds:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        workspace = await rig.converge(rig.made)
        assert (workspace.status, workspace.proven_instance) == ("ready", instance)
        assert workspace.last_stop == ""

    on_a_workspace(scenario)


def test_with_no_timeout_holds_are_kept_current_and_nothing_hibernates(on_a_workspace, monkeypatch):
    async def scenario(rig):
        context = replace(rig.context, settings=Settings(idle_timeout=0))
        await rig.store.write(activity.set_holds, rig.made.id, ["a build that has ended"])
        judging = asyncio.create_task(check_idle_forever(context))
        while (await rig.now()).held_awake_by:
            assert not judging.done()
            await asyncio.sleep(0.01)
        judging.cancel()
        await asyncio.wait([judging])
        await check_idle(context, await rig.now())
        assert (await rig.now()).desired == "running"

    monkeypatch.setattr("onggi_controller.services.idle._LONGEST_PAUSE_SECONDS", 0.05)
    on_a_workspace(scenario)


def test_a_reboot_leaves_a_workspace_hibernated(on_a_workspace, monkeypatch):
    async def scenario(rig):
        rig.runtime.folder(sandbox_id := rig.made.sandbox_id).kill()
        while (await rig.runtime.observe(sandbox_id)).state is State.RUNNING:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        monkeypatch.setattr(host, "boot_id", lambda: "another")
        workspace = await rig.converge(rig.made)
        assert (workspace.status, workspace.last_stop) == ("hibernated", "The machine restarted.")
        await rig.store.write(activity.use, workspace.id)
        assert (await rig.converge(rig.made)).status == "ready"

    on_a_workspace(scenario)


def test_only_the_operator_has_long_hibernated_workspaces_retired(on_a_workspace):
    async def scenario(rig):
        async def after(days, **settings):
            context = replace(rig.context, settings=Settings(**settings))
            await retire(context, time.time() + days * DAY)
            workspace = await rig.now()
            return workspace.desired, bool(workspace.archiving)

        both = {"archive_after_days": 7, "delete_after_days": 30}
        assert await after(1000, **both) == ("running", False)
        await rig.hibernate()
        assert await after(1000) == await after(6, **both) == ("hibernated", False)
        assert await after(8, **both) == ("hibernated", True)
        await rig.store.write(activity.use, rig.made.id)
        await rig.hibernate()
        assert await after(31, **both) == ("hibernated", False)
        assert (await rig.now()).in_trash

    on_a_workspace(scenario)
