"""How many workers a listing asks, and what replicas that share a store agree on."""

import asyncio

import pytest

from onggi_controller.sandbox.session_cache import MOST_ASKED
from onggi_controller.services.context import Context
from onggi_controller.services.sessions import listing
from onggi_controller.settings import Settings
from onggi_controller.store import sessions, tables
from onggi_controller.store.database import Store


@pytest.fixture
def store(tmp_path):
    store = Store.open(tmp_path, Settings())
    yield store
    store.close()


@pytest.fixture
def running(store):
    rows = [
        tables.Workspace(id=str(n), sandbox_id=str(n), name="w", observed="ready")
        for n in range(3 * MOST_ASKED)
    ]
    with store.transaction(writes=True) as db:
        db.add_all(rows)
        db.flush()
        for row in rows:
            sessions.add(db, row.id, "work", {"agent_mode": "PTY", "cwd": "/"})
    return rows


def test_quick_listings_take_turns_and_replicas_agree(store, running, monkeypatch):
    asked = []

    async def worker(_runtime, sandbox_id, *_):
        asked.append(sandbox_id)
        ended = {"exitCode": 3, "viewers": 0, "lastActivityAt": 5, "finishedAt": 5}
        return {"sessions": [{"name": "work"} | ended]}

    def ended(replica, **options):
        asked.clear()
        listed = asyncio.run(listing.list_sessions(replica, running, **options))
        return sum(each.exit_code == 3 for (each,) in listed.values())

    monkeypatch.setattr("onggi_controller.sandbox.session_reports.call", worker)
    one, other = (Context(store, None, None, None, None, None) for _ in range(2))
    for turn in (1, 2, 3):
        assert ended(one, quick=True) == turn * MOST_ASKED
        assert len(asked) == MOST_ASKED
    assert ended(other, quick=True) == len(running)
    assert len(asked) == MOST_ASKED
    assert ended(one) == len(asked) == len(running)


def test_a_slower_listing_does_not_undo_an_exit(store, running):
    slow, fast = (asyncio.run(store.read(sessions.get, "0", "work")) for _ in range(2))
    fast.exit_code, fast.finished_at = 3, 5
    for row in (fast, slow):
        asyncio.run(store.write(sessions.save_states, [row]))
    assert asyncio.run(store.read(sessions.get, "0", "work")).exit_code == 3


def test_an_agents_state_is_stored_and_ends_with_its_session(store, running, monkeypatch):
    report = {"name": "work", "exitCode": None, "finishedAt": None, "viewers": 0}

    async def worker(*_):
        return {"sessions": [report | {"lastActivityAt": 5}]}

    def state():
        replica = Context(store, None, None, None, None, None)
        (session,) = asyncio.run(listing.list_sessions(replica, running[:1]))["0"]
        return session.agent_state, session.agent_running

    monkeypatch.setattr("onggi_controller.sandbox.session_reports.call", worker)
    assert state() == (None, False)
    report["agentRunning"] = False
    assert state() == ("waiting", False)
    report["agentRunning"] = True
    assert state() == ("working", True)
    report["agentRunning"] = ["unreadable, so the stored state stands"]
    assert state() == ("working", True)
    report.update(agentRunning=True, exitCode=0, finishedAt=5)
    assert state() == (None, False)
