"""What the controller stores of a worker's account of the start-up's tabs."""

import asyncio
import contextlib

import pytest

from onggi_controller.errors import WorkspaceFaultError
from onggi_controller.sandbox import startup
from onggi_controller.settings import Settings
from onggi_controller.store import runs, sessions, tables
from onggi_controller.store.database import Store
from onggi_schema.api.startup import StartupRequest

SPEC = {"services": {"db": {"run": "postgres"}}, "setup": ["make"]}


def test_a_worker_can_neither_invent_a_tab_nor_take_one_of_the_users(tmp_path, monkeypatch):
    workspace = tables.Workspace(id="w", sandbox_id="w", name="w", observed="ready", spec=SPEC)

    def tabs_after(reply):
        async def worker(*_):
            return reply

        monkeypatch.setattr(startup, "call", worker)
        asyncio.run(startup.start(store, None, workspace, StartupRequest(), again=()))
        rows = asyncio.run(store.read(sessions.of, ["w"]))
        return {row.name: sessions.startup_part(row) for row in rows}

    with contextlib.closing(Store.open(tmp_path, Settings())) as store:
        with store.transaction(writes=True) as db:
            db.add(workspace)
            db.flush()
            # An earlier release stored the tab of `setup` like any other session.
            sessions.add(db, "w", "setup", {"agent_mode": "PTY", "cwd": "/"})
        claimed = ["db", "setup", "install", "../other"]
        tabs = tabs_after({"present": claimed, "started": claimed})
        assert tabs == {"setup": None, "db": "db", "setup-2": "setup"}
        assert asyncio.run(store.read(runs.other_use, "w", "run")) == "it has a session"
        with pytest.raises(WorkspaceFaultError, match="malformed"):
            tabs_after({"present": [{}], "started": []})
        assert tabs_after({"present": [], "started": claimed}) == {"setup": None}
