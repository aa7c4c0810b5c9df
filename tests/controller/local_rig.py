"""The real store, reconciler and local runtime, which move only when a test says so."""

import asyncio
import contextlib
import uuid

from onggi_controller.crypto.vault import Vault
from onggi_controller.reconciler.converge import Converger
from onggi_controller.storage.snapshots import open_storage
from onggi_controller.store import accounts, workspaces
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Workspace


class LocalRig:
    def __init__(self, state, settings, runtime_class, store_class=Store):
        self.store, self.runtime = store_class.open(state, settings), runtime_class(state, 0)
        self.storage, self.vault = open_storage(settings, state), Vault(b"key")
        self.converger = Converger(self.store, self.runtime, settings, 1, self.vault, self.storage)
        self._sandboxes = []

    @contextlib.asynccontextmanager
    async def opened(self):
        with contextlib.closing(self.store):
            await self.runtime.open(lambda _: None)
            try:
                yield self
            finally:
                for each in self._sandboxes:
                    await self.runtime.destroy(each)
                await self.runtime.close()

    async def add(self):
        _, key = await self.store.write(accounts.create_key, "user", "default")
        row = Workspace(id=str(uuid.uuid4()), name="w", cpu_millicores=500, memory_bytes=2**30)
        row = await self.store.write(workspaces.create, key.user_id, row, unique_name=False)
        self._sandboxes.append(row.sandbox_id)
        return row

    async def converge(self, workspace):
        while await self.converger.converge(workspace.sandbox_id) is not None:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await self.store.read(workspaces.find, workspace.id)
