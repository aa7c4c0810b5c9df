"""Holds a sandbox's lease for one pass, and cuts the pass short if the lease cannot be kept."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from onggi_controller.errors import UnavailableError
from onggi_controller.store import leases
from onggi_controller.store.database import Store


@dataclass(frozen=True)
class Leaseholder:
    store: Store
    seconds: float = 10.0
    name: str = field(default_factory=lambda: str(uuid.uuid4()))

    @contextlib.asynccontextmanager
    async def holding(self, sandbox_id: str) -> AsyncIterator[bool]:
        """Yields False if another replica holds the lease."""
        if not self.store.shared:
            yield True
        elif not (deadline := await self._take(sandbox_id)):
            yield False
        else:
            try:
                async with asyncio.timeout_at(deadline) as limit:
                    renewing = asyncio.create_task(self._renew(sandbox_id, limit))
                    try:
                        yield True
                    finally:
                        renewing.cancel()
            finally:
                # The lease expires anyway, and an error here would hide a cancellation.
                with contextlib.suppress(UnavailableError):
                    await self.store.write(leases.release, sandbox_id, self.name)

    async def _take(self, sandbox_id: str) -> float | None:
        # We stop early, which leaves room for clocks that differ between replicas.
        deadline = asyncio.get_running_loop().time() + self.seconds * 0.8
        taken = await self.store.write(leases.take, sandbox_id, self.name, self.seconds)
        return deadline if taken else None

    async def _renew(self, sandbox_id: str, limit: asyncio.Timeout) -> None:
        while True:
            await asyncio.sleep(self.seconds / 4)
            with contextlib.suppress(UnavailableError):
                if not (deadline := await self._take(sandbox_id)) or limit.expired():
                    return
                limit.reschedule(deadline)
