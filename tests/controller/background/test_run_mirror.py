"""The run routes and the run mirror, against a worker that lies, stalls and dies on cue."""

import asyncio
import contextlib
import functools
import time
import uuid

import httpx
import pytest

from onggi_common.channel.calls import CallError, Channel, answer
from onggi_controller.background import run_mirror
from onggi_controller.sandbox import run_reports
from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, purges, runs, sandboxes, sessions, trash, workspaces
from onggi_controller.store.run_mirror import due
from onggi_controller.store.tables import RunEvent, Workspace
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller
from onggi_schema.api.runs import NewRun
from tests.support.stores import StoreRig


class Scene(StoreRig):
    """A real store and app. It stands in itself for the runtime, the reconciler and the worker."""

    def __init__(self, directory):
        super().__init__(directory, Settings())
        self.key, key = self.do(accounts.create_key, "user", "default")
        row = Workspace(id=str(uuid.uuid4()), name="w", cpu_millicores=1, memory_bytes=1)
        self.workspace = self.do(workspaces.create, key.user_id, row, unique_name=False)
        self.observe(observed="ready", proven_instance="first")
        self.id = str(uuid.uuid4())
        self.path = f"/v1/runs/{self.id}"
        self.state = {"status": "running", "turns": 1, "tokens": 0}
        self.events, self.patch, self.reachable = [], [b"patch", b""], True
        self.lacks = ""
        self.handlers = dict.fromkeys(["start_run", "resume_run"], self._begin)
        self.handlers |= {"read_run": self._read, "run_patch": self._patch}
        self.start_controller()

    def start_controller(self):
        self.context = Context(self.store, self, self, None, Settings(), None)
        transport = httpx.ASGITransport(make_app(Controller(self.context, None, None)))
        self.http = httpx.AsyncClient(
            transport=transport, base_url="http://controller", headers={"X-Api-Key": self.key}
        )

    def row(self):
        return self.do(workspaces.find, self.workspace.id)

    def observe(self, **values):
        return self.do(
            lambda db: sandboxes.record(db, workspaces.find(db, self.workspace.id), **values)
        )

    def nudge(self, _sandbox_id):
        pass

    async def recheck(self, _sandbox_id):
        pass

    async def settled(self, _workspace, _seconds):
        self.observe(observed="starting")
        return self.observe(observed="ready")

    async def dial(self, _sandbox_id, _service):
        if not self.reachable:
            raise ConnectionRefusedError("refused")
        return Channel(*await asyncio.open_unix_connection(f"\0{self.id}"))

    async def _begin(self, _arguments, _channel):
        self.state["status"] = "running"
        return {}

    async def _read(self, arguments, _channel):
        state = self.state | {"events": len(self.events)}
        return {"state": state, "events": self.events[arguments["offset"] :][:2]}

    async def _patch(self, _arguments, channel):
        await channel.reply({"lacks": self.lacks})
        for chunk in self.patch:
            await channel.send(chunk)

    def say(self, *texts):
        self.events += [{"time": 1.0, "turn": 1, "type": "message", "text": it} for it in texts]

    async def start(self, **body):
        body |= {"workspace": self.workspace.id, "prompt": "go", "command": ["true"]}
        return await self.http.put(self.path, json=body)

    async def until(self, check):
        async with asyncio.timeout(60):
            while not check(run := (await self.http.get(self.path)).json()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return run

    async def ended(self):
        return await self.until(lambda run: run["status"] != "running")

    async def texts(self):
        events = (await self.http.get(f"{self.path}/events")).json()["events"]
        assert [each["offset"] for each in events] == list(range(len(events)))
        return [each["text"] for each in events]


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.setattr(run_mirror, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(run_mirror, "_PAUSE_SECONDS", 0.01)

    async def played(scenario):
        it = Scene(tmp_path)
        serve = functools.partial(answer, it.handlers)
        with contextlib.closing(await asyncio.start_unix_server(serve, f"\0{it.id}")):
            await scenario(it)
            await it.context.run_mirror.close()
        it.store.close()

    return lambda scenario: asyncio.run(played(scenario))


def refusing(code):
    async def handler(_arguments, _channel):
        raise CallError(code, "no such thing")

    return handler


def test_a_new_controller_finishes_a_run_and_then_rests(play):
    async def scenario(it):
        await it.start(remove=True, modelHosts=["model.test"])
        assert (it.row().run_hosts, it.row().used) == (["model.test"], True)
        await it.context.run_mirror.close()
        it.say(*"abcde")
        it.state |= {"status": "paused", "tokens": 7}
        it.start_controller()
        await it.context.run_mirror.adopt()
        run = await it.ended()
        assert (run["status"], run["tokens"], run["removed"]) == ("paused", 7, True)
        assert (it.row().in_trash, it.row().run_hosts, it.do(due)) == (True, [], [])
        it.do(purges.expire, time.time())
        it.observe(observed="deleted")
        assert await it.texts() == [*"abcde"]
        assert (await it.http.get(f"{it.path}/patch")).content == b"patch"
        assert (await it.http.post(f"{it.path}:resume")).status_code == 409
        assert (await it.start()).json() == run

    play(scenario)


def test_a_restored_workspace_is_its_runs_again_and_stays(play):
    async def scenario(it):
        await it.start(remove=True)
        it.state["status"] = "paused"
        assert (await it.ended())["removed"]
        it.do(trash.restore, it.workspace.id, it.workspace.owner_id)
        assert not (await it.http.get(it.path)).json()["removed"]
        assert (await it.http.post(f"{it.path}:resume")).status_code == 200
        it.state["status"] = "complete"
        assert not (await it.ended())["removed"]
        assert not it.row().in_trash

    play(scenario)


def test_silence_ends_no_run_but_a_stopped_sandbox_does(play):
    async def scenario(it):
        await it.start(remove=True, modelHosts=["model.test"])
        it.reachable = False
        assert (await it.until(lambda run: "not answer" in run["note"]))["status"] == "running"
        it.observe(observed="hibernated", proven_instance="", last_stop="The machine restarted.")
        run = await it.ended()
        assert (run["status"], it.row().run_hosts, it.do(due)) == ("failed", [], [])
        assert "The machine restarted." in run["reason"]

        it.say("done before the restart")
        it.state["status"], it.reachable = "complete", True
        it.observe(observed="starting")
        it.observe(observed="ready", proven_instance="second")
        await it.context.run_mirror.adopt()
        run = await it.until(lambda run: run["status"] == "complete")
        assert (run["events"], run["removed"], it.row().desired) == (1, False, "running")

    play(scenario)


@pytest.mark.parametrize(
    "cause", ["broke off", "patch is over", "log was cut", "a session", "lacks the stash"]
)
def test_remove_keeps_a_workspace_that_holds_more_than_the_store(play, monkeypatch, cause):
    monkeypatch.setattr(run_reports, "MAX_PATCH_BYTES", 10)
    monkeypatch.setattr("onggi_controller.store.run_mirror.MAX_LOG_BYTES", 1000)

    async def scenario(it):
        await it.start(remove=True)
        it.patch = {"broke off": [b"half"], "patch is over": [b"x" * 11, b""]}.get(cause, it.patch)
        if cause == "log was cut":
            it.say(*["x" * 300] * 50)
        it.lacks = "the stash" if cause == "lacks the stash" else ""
        if cause == "a session":
            it.do(sessions.add, it.workspace.id, "mine", {"cwd": "/"})
        it.state["status"] = "complete"
        run = await it.ended()
        assert (run["status"], run["removed"], it.row().desired) == ("complete", False, "running")
        assert "was kept" in run["note"]
        assert cause in run["note"]
        assert run["events"] <= 3

    play(scenario)


def test_remove_is_refused_for_a_workspace_that_was_worked_in(play):
    async def scenario(it):
        it.do(workspaces.mark_used, it.workspace.id)
        assert (await it.start(remove=True)).status_code == 409

    play(scenario)


def test_a_sandboxs_forged_reports_are_bounded(play):
    async def scenario(it):
        await it.start()
        good = {"time": 1.0, "turn": 1, "type": "message", "text": "x" * 10**6, "offset": 9}
        it.events += [good, [], good | {"time": float("nan")}, good | {"text": {"a": []}}]
        it.events += [good | {"\ud800": 1}]
        it.state |= {"tokens": 50}
        await it.until(lambda run: run["events"] == 5)
        first, *rest = await it.texts()
        assert (len(first), set(rest)) == (128 * 1024, {"the sandbox sent a malformed event"})
        it.state |= {"tokens": 2**70}
        run = await it.ended()
        assert (run["status"], run["tokens"]) == ("failed", 50)
        assert "malformed reply" in run["reason"]

    play(scenario)


def test_a_refused_start_or_resume_leaves_all_as_it_was(play):
    async def scenario(it):
        begin = it.handlers.pop("start_run")  # as in a sandbox of the first release
        assert "another version" in (await it.start(modelHosts=["model.test"])).json()["message"]
        assert (await it.http.get("/v1/runs")).json()["items"] == []
        assert (it.row().run_hosts, it.row().used) == ([], False)
        it.handlers |= {"start_run": begin, "resume_run": refusing("invalid")}
        await it.start()
        it.state["status"] = "paused"
        run = await it.ended()
        assert (await it.http.post(f"{it.path}:resume")).status_code == 400
        assert (await it.http.get(it.path)).json() == run

    play(scenario)


def test_the_end_before_a_resume_does_not_end_it_again(play):
    async def scenario(it):
        async def slow_resume(_arguments, _channel):
            for _ in range(3):
                it.context.run_mirror.follow(it.id)
                await it.context.run_mirror.news(it.id).wait()
            it.state["status"] = "running"
            return {}

        await it.start()
        it.state["status"] = "paused"
        await it.ended()
        it.handlers["resume_run"] = slow_resume
        assert (await it.http.post(f"{it.path}:resume")).json()["status"] == "running"
        assert (await it.http.post(f"{it.path}:resume")).status_code == 409
        it.patch, it.state["status"] = [b"newer", b""], "complete"
        assert (await it.ended())["status"] == "complete"
        assert (await it.http.get(f"{it.path}/patch")).content == b"newer"

    play(scenario)


def test_a_run_that_never_reached_its_sandbox_fails(play):
    async def scenario(it):
        it.handlers["read_run"] = refusing("missing")
        wanted = NewRun(workspace=it.workspace.id, prompt="go", command=["true"])
        it.do(runs.add, it.id, it.workspace.owner_id, wanted, -1)
        await it.context.run_mirror.adopt()
        assert (await it.ended())["status"] == "failed"

    play(scenario)


def test_another_user_can_neither_see_nor_steer_a_run(play):
    async def scenario(it):
        await it.start(tags={"customer": "private"})
        it.http.headers["X-Api-Key"] = it.do(accounts.create_key, "colleague", "default")[0]
        for route in ("", "/events", "/patch", ":cancel", ":resume"):
            reply = await it.http.request("POST" if ":" in route else "GET", it.path + route)
            assert reply.status_code == 404
        assert (await it.start()).status_code == 409
        it.path = f"/v1/runs/{uuid.uuid4()}"
        assert (await it.start()).status_code == 404
        for listing in ("/v1/runs", "/v1/usage?by=tag"):
            assert (await it.http.get(listing)).json()["items"] == []

    play(scenario)


def test_a_deleted_run_leaves_only_its_usage(play):
    async def scenario(it):
        await it.start()
        assert (await it.http.delete(it.path)).status_code == 409
        it.say("private")
        it.state |= {"status": "complete", "tokens": 7}
        await it.ended()
        assert (await it.http.delete(it.path)).status_code == 200
        for suffix in ("", "/events", "/patch"):
            assert (await it.http.get(it.path + suffix)).status_code == 404
        assert (await it.http.get("/v1/runs")).json()["items"] == []
        assert (await it.start()).status_code == 409
        assert (it.do(runs.patch, it.id), it.do(runs.find, it.id).request) == (None, {})
        assert it.do(lambda db: db.get(RunEvent, (it.id, 0))) is None
        [total] = (await it.http.get("/v1/usage")).json()["items"]
        assert (total["runs"], total["tokens"]) == (1, 7)

    play(scenario)


def test_a_limit_on_the_tokens_of_a_command_is_refused(play):
    async def scenario(it):
        refused = await it.start(tokens=5)
        assert (refused.is_client_error, "reports no tokens" in refused.text) == (True, True)
        await it.start()
        it.state["status"] = "complete"
        await it.ended()
        refused = await it.http.post(f"{it.path}:resume", json={"tokens": 5})
        assert (refused.is_client_error, "reports no tokens" in refused.text) == (True, True)

    play(scenario)
