"""Runs passes: at once when something changes, and on a sweep in case a change was missed.

Each workspace that needs work has a task of its own, so a slow one delays no other.
"""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Callable, Iterator

from sqlalchemy.orm import Session as Transaction

from onggi_controller import metrics
from onggi_controller.reconciler.converge import Converger
from onggi_controller.store import sandboxes, workspaces
from onggi_controller.store.tables import Workspace
from onggi_controller.tasks import cancel_all, wait_at_most

_POLL_SECONDS = 0.2  # polling notices what another replica has done
_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, converger: Converger) -> None:
        self._converger = converger
        self._store, self.storage = converger.store, converger.storage
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._nudges: dict[str, asyncio.Event] = {}
        self._passes = weakref.WeakValueDictionary[str, asyncio.Event]()
        self._free = asyncio.Event()
        self._free.set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Runs no pass until the block has ended. If the block fails, no pass ever runs."""
        self._free.clear()
        yield
        self._free.set()

    def nudge(self, sandbox_id: str) -> None:
        if sandbox_id not in self._tasks:
            self._nudges[sandbox_id] = asyncio.Event()
            self._tasks[sandbox_id] = asyncio.create_task(self._work(sandbox_id))
        self._nudges[sandbox_id].set()

    def ensure(self, sandbox_id: str) -> None:
        """Starts a task if there is none here, since the replica at work on it may have died."""
        if sandbox_id not in self._tasks:
            self.nudge(sandbox_id)

    async def sweep(self, seconds: float) -> bool:
        """Nudges every active workspace and waits. Returns True if all of them settled in time."""
        for sandbox_id in await self._store.read(sandboxes.active_sandboxes):
            self.nudge(sandbox_id)
        if not self._tasks:
            return True
        _, unfinished = await asyncio.wait(self._tasks.values(), timeout=seconds)
        return not unfinished

    async def recheck(self, sandbox_id: str) -> None:
        """Runs a pass and waits briefly for it. Use it when the store is known to be stale."""
        passed = self._passes.setdefault(sandbox_id, asyncio.Event())
        self.nudge(sandbox_id)
        await wait_at_most(passed, _RETRY_SECONDS)

    async def settled(
        self,
        workspace: Workspace,
        seconds: float,
        read: Callable[[Transaction, str], Workspace] = workspaces.get,
    ) -> Workspace:
        """Returns the workspace once it has settled, or as it is when the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            passed = self._passes.setdefault(workspace.sandbox_id, asyncio.Event())
            before, workspace = workspace, await self._store.read(read, workspace.id)
            if workspace.sandbox_id != before.sandbox_id:
                continue
            remaining = deadline - time.monotonic()
            if workspace.settled or remaining <= 0:
                return workspace
            self.ensure(workspace.sandbox_id)
            pause = min(remaining, _POLL_SECONDS) if self._store.shared else remaining
            await wait_at_most(passed, pause)

    async def close(self) -> None:
        await cancel_all(self._tasks.values())

    async def _work(self, sandbox_id: str) -> None:
        nudged = self._nudges[sandbox_id]
        await self._free.wait()
        while True:
            nudged.clear()
            try:
                again = await self._converger.converge(sandbox_id)
            except Exception:
                log.exception("a pass over sandbox %s failed", sandbox_id)
                metrics.FAILED_PASSES.inc()
                again = _RETRY_SECONDS
            if passed := self._passes.pop(sandbox_id, None):
                passed.set()
            if again:
                await wait_at_most(nudged, again)
            elif again is None and not nudged.is_set():
                del self._tasks[sandbox_id], self._nudges[sandbox_id]
                return
