"""What the controller makes of its workers' reports on ACP sessions."""

import asyncio
from types import SimpleNamespace

import pytest

from onggi_controller.errors import UnavailableError
from onggi_controller.sandbox import tabs
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.services.context import Context
from onggi_controller.services.sessions.end import expire
from onggi_controller.settings import Settings
from onggi_controller.store import sessions, tables, workspaces
from onggi_controller.store.database import Store
from onggi_controller.web.gateway.sessions import one_session


@pytest.fixture
def world(tmp_path, monkeypatch):
    async def worker(_runtime, sandbox_id, *_):
        if sandbox_id not in world.reports:
            raise UnansweredError("silent")
        return {"sessions": world.reports[sandbox_id]}

    async def call(_context, _workspace, _service, operation, arguments):
        world.calls.append((operation, arguments["name"]))

    def add(name, observed, **modes):
        with store.transaction(writes=True) as db:
            db.add(tables.Workspace(id=name, sandbox_id=name, name=name, observed=observed))
            db.flush()
            for session, mode in modes.items():
                row = sessions.add(db, name, session, {"agent_mode": mode, "cwd": "/"})
                row.started_at = row.last_activity_at = 1
        return asyncio.run(store.read(workspaces.get, name))

    store = Store.open(tmp_path, Settings())
    context = Context(store, None, SimpleNamespace(nudge=lambda _: None), None, None, None)
    world = SimpleNamespace(context=context, add=add, reports={}, calls=[])
    monkeypatch.setattr("onggi_controller.sandbox.session_reports.call", worker)
    monkeypatch.setattr("onggi_controller.sandbox.viewers.call", worker)
    monkeypatch.setattr("onggi_controller.services.channels.call", call)
    yield world
    store.close()


def report(name, **fields):
    quiet = {"exitCode": None, "viewers": 0, "lastActivityAt": 1, "finishedAt": None}
    return {"name": name} | quiet | fields


def test_only_abandoned_acp_sessions_expire(world):
    world.add("up", "ready", left="ACP", attached="ACP", recent="ACP", shell="PTY")
    world.add("asleep", "hibernated", sleeper="ACP")
    world.add("silent", "ready", unknown="ACP")
    world.reports["up"] = [report("left"), report("attached", viewers=1), report("shell")]
    world.reports["up"].append(report("recent", lastActivityAt=200))
    asyncio.run(expire(world.context, cutoff=100))
    rows = asyncio.run(world.context.store.read(sessions.of, ["up", "asleep", "silent"]))
    assert {each.name for each in rows} == {"attached", "recent", "shell", "unknown"}
    assert world.calls == [("delete_session", "left")]


def test_a_poll_is_never_answered_from_stale_news_and_a_lost_turn_is_over(world):
    def poll():
        session = asyncio.run(one_session("a", workspace, world.context))
        return session.alive, session.agent_running, bool(session.finished_at)

    workspace = world.add("w", "ready", a="ACP")
    world.reports["w"] = [report("a", finishedAt=5, exitCode=3)]
    assert poll() == (False, False, True)
    world.reports["w"] = [report("a", finishedAt=5)]
    assert poll() == (True, False, True)
    del world.reports["w"]
    with pytest.raises(UnavailableError):
        poll()
    world.reports["w"] = [report("a", agentRunning=True)]
    assert poll() == (True, True, False)
    world.reports["w"] = []  # The worker has restarted.
    assert poll() == (True, False, True)


def test_the_last_report_before_a_stop_waits_for_a_slow_worker(world, monkeypatch):
    async def answer_in_5_seconds(*call):
        if call[-1] < 5:
            raise UnansweredError("slow")
        return {"sessions": [report("a", agentRunning=True)]}

    for module in ("session_reports", "tabs"):
        monkeypatch.setattr(f"onggi_controller.sandbox.{module}.call", answer_in_5_seconds)
    store = world.context.store
    asyncio.run(tabs.save(store, None, world.add("w", "ready", a="ACP")))
    assert asyncio.run(store.read(sessions.get, "w", "a")).agent_running
