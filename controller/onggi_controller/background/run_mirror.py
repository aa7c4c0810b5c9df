"""Copies each running run's state, log and last patch to the store, whether or not anyone watches.

Each run has a task that long-polls its worker. The task keeps no state in memory, so a restarted
controller or another replica can take over. An unreachable worker never ends a run. A run ends only
when the worker reports its end, or when the reconciler finds that the sandbox has stopped.
"""

import asyncio
import contextlib
import logging
import time
import weakref

from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox import run_reports
from onggi_controller.sandbox.calls import UnansweredError, call
from onggi_controller.store import run_mirror
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Run
from onggi_controller.tasks import cancel_all

_WAIT_SECONDS = 25.0
_RETRY_SECONDS = 1.0
_MAX_FAULTS = 5
_PATCH_TRIES = 3
# A run that floods its log must not flood the store.
_PAUSE_SECONDS, _EVENTS_A_SECOND = 0.1, 5000

log = logging.getLogger(__name__)


class RunMirror:
    def __init__(self, store: Store, runtime: Runtime, reconciler: Reconciler) -> None:
        self._store, self._runtime, self._reconciler = store, runtime, reconciler
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()
        self._news = weakref.WeakValueDictionary[str, asyncio.Event]()

    def follow(self, run_id: str) -> None:
        self._asked.add(run_id)
        if run_id not in self._tasks:
            self._tasks[run_id] = asyncio.create_task(self._work(run_id))

    async def adopt(self) -> None:
        """Follows the runs that an earlier controller or another replica started."""
        for run_id in await self._store.read(run_mirror.due):
            self.follow(run_id)

    def news(self, run_id: str) -> asyncio.Event:
        """Returns an event that is set when the run's row may have changed.

        Call this before reading the row, so that no change is missed.
        """
        return self._news.setdefault(run_id, asyncio.Event())

    async def close(self) -> None:
        await cancel_all(self._tasks.values())

    async def _work(self, run_id: str) -> None:
        faults: list[str] = []
        while True:
            self._asked.discard(run_id)
            try:
                pause = await self._step(run_id, faults)
            except Exception:
                log.exception("run %s was not mirrored", run_id)
                pause = 5 * _RETRY_SECONDS
            if news := self._news.pop(run_id, None):
                news.set()
            if pause is None and run_id not in self._asked:
                del self._tasks[run_id]
                return
            await asyncio.sleep(pause or 0)

    async def _step(self, run_id: str, faults: list[str]) -> float | None:
        """Returns the seconds until the next step, or None when the run is fully copied."""
        if not (found := await self._store.read(run_mirror.if_due, run_id)):
            return None
        run, workspace = found
        sandbox_id = workspace.sandbox_id
        expected = run.expected_until > time.time()
        if workspace.status != "ready":
            if workspace.status in ("hibernated", "archived", "failed") and not expected:
                await self._store.write(run_mirror.give_up, run, "its sandbox stopped")
            else:
                await self._note(run, f"its workspace is {workspace.status}")
            return _RETRY_SECONDS / 4
        # If the run has a note that it is unreachable, poll without waiting, to clear the note
        # soon.
        wait = 0 if expected or (run.note and run.status == "running") else _WAIT_SECONDS
        try:
            report = await run_reports.read(self._runtime, sandbox_id, run.id, run.position, wait)
        except UnansweredError as error:
            await self._reconciler.recheck(sandbox_id)
            await self._note(run, str(error).removesuffix("; try again"))
            return _RETRY_SECONDS
        except RefusedError as error:
            if expected:
                return _RETRY_SECONDS / 4
            faults.append(str(error))
            if len(faults) < _MAX_FAULTS and not isinstance(error, NotFoundError):
                return _RETRY_SECONDS
            faults.clear()
            await self._give_up(run, sandbox_id, str(error))
            return 0
        faults.clear()
        ended = report.state.status != "running"
        # The worker still reports the end from before the resume.
        if ended and expected and run.leg > 1:
            return _RETRY_SECONDS / 4
        recorded = await self._store.write(run_mirror.record, run, report)
        if not (recorded and ended and recorded.position >= report.state.events):
            return _PAUSE_SECONDS + len(report.events) / _EVENTS_A_SECOND
        patch, problem = await self._last_patch(sandbox_id, run.id)
        await self._store.write(run_mirror.finish, recorded, report.state, patch, problem)
        self._reconciler.nudge(sandbox_id)
        return 0

    async def _note(self, run: Run, text: str) -> None:
        if run.status == "running" and run.note != text:
            await self._store.write(run_mirror.note, run, text)

    async def _give_up(self, run: Run, sandbox_id: str, cause: str) -> None:
        with contextlib.suppress(RefusedError):  # a run that is shown as failed must not go on
            await call(self._runtime, sandbox_id, "worker", "cancel_run", {"id": run.id})
        await self._store.write(run_mirror.give_up, run, f"its sandbox lost track of it: {cause}")
        self._reconciler.nudge(sandbox_id)

    async def _last_patch(self, sandbox_id: str, run_id: str) -> tuple[bytes | None, str]:
        problem = ""
        for _ in range(_PATCH_TRIES):
            try:
                return await run_reports.fetch_patch(self._runtime, sandbox_id, run_id)
            except UnansweredError as error:
                problem = str(error).removesuffix("; try again")
                await asyncio.sleep(_RETRY_SECONDS)
            except RefusedError as error:
                return None, str(error)
        return None, problem
