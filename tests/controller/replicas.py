"""The store, on SQLite and on a real PostgreSQL, through two connections as two replicas have."""

import asyncio
import uuid
from dataclasses import asdict

import pytest

from onggi_controller.errors import NoRoomError
from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.store import accounts, sandboxes, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace

SMALL, LARGE = SandboxShape(100, 2**30, 2**32), SandboxShape(2**63 - 1, 2**63 - 1, 2**63 - 1)
ON_POSTGRES = pytest.param("postgres", marks=pytest.mark.sandbox)


class Replicas:
    def __init__(self, state, settings):
        self.open = lambda: Store.open(state, settings)
        self.stores = asyncio.run(self._open_at_once())

    async def _open_at_once(self):
        return await asyncio.gather(*(asyncio.to_thread(self.open) for _ in range(2)))

    def do(self, work, *arguments, **options):
        return asyncio.run(self.stores[0].write(work, *arguments, **options))

    def user(self, name="user", organization="default"):
        return self.do(accounts.create_key, name, organization)[1].user_id

    def create(self, owner, name="app", shape=SMALL, workspace_id=None):
        row = Workspace(id=workspace_id or str(uuid.uuid4()), name=name, **asdict(shape))
        return self.do(workspaces.create, owner, row, unique_name=True)

    def race(self, owner, number):
        """The workspaces that this many concurrent creates made."""

        async def create(store):
            row = Workspace(id=str(uuid.uuid4()), name="app", **asdict(SMALL))
            try:
                return await store.write(workspaces.create, owner, row, unique_name=True)
            except NoRoomError:
                return None

        async def all_at_once():
            return await asyncio.gather(*(create(self.stores[n % 2]) for n in range(number)))

        return list(filter(None, asyncio.run(all_at_once())))

    def observe(self, sandbox_id, **values):
        return self.do(sandboxes.record, self.do(sandboxes.in_sandbox, sandbox_id), **values)
