"""The calls that open, close and report on the tabs of a template's start-up.

Call           Arguments                        Result
start_up       steps, services, tabs, again,    {present, started}, which list parts
               granted, cwd, cols, rows
startup        waitSeconds, seen                {part, state, message, exitCode, output}
close_part     part
stop_services

`start_up` is safe to repeat. It does nothing until a call has given `cwd`, which says that the
files have arrived. `again` lists the parts to start again if they have failed or do not run.
"""

import asyncio
import contextlib
import signal
import time
from dataclasses import replace

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_common.screen.sizes import Size, clamped
from onggi_worker.arguments import amount, directory, integer, text
from onggi_worker.git import logins
from onggi_worker.sessions.registry import Registry
from onggi_worker.startup import held, plan, progress
from onggi_worker.startup.plan import Plan
from onggi_worker.startup.progress import Progress
from onggi_worker.system import proc

_POLL_SECONDS = 0.05
# This is a little longer than a service's supervisor waits before it kills the service.
_STOPPING_SECONDS = 9


def states() -> dict[str, str]:
    """The state of each part, by the name of its tab."""
    return {tab: progress.of(part).state for part, tab in plan.load().tabs.items()}


def startup_handlers(registry: Registry) -> dict[str, Handler]:
    tabs = _Tabs(registry)
    return {
        "start_up": tabs.start_up,
        "startup": _report,
        "close_part": tabs.close_part,
        "stop_services": tabs.stop_services,
    }


async def _report(arguments: Message, _channel: Channel) -> Message:
    """Waits until it is over or has failed, or until its message is not the one `seen`."""
    deadline = time.monotonic() + (amount(arguments, "waitSeconds", least=0) or 0)
    while True:
        now = progress.overall(plan.load().tabs)
        unchanged = now.state in ("waiting", "running") and now.message == arguments.get("seen")
        if not unchanged or time.monotonic() >= deadline:
            told = {"part": now.part, "state": now.state, "message": now.message}
            return told | {"exitCode": now.exit_code, "output": now.output}
        await asyncio.sleep(_POLL_SECONDS)


class _Tabs:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._changing = asyncio.Lock()

    async def start_up(self, arguments: Message, _channel: Channel) -> Message:
        planned = Plan(arguments["steps"], arguments["services"], arguments["tabs"])
        size = clamped(integer(arguments, "cols"), integer(arguments, "rows"))
        async with self._changing:
            try:
                if arguments.get("cwd") and not plan.directory():
                    plan.save_directory(directory(arguments))
                if not (cwd := plan.directory()):
                    return {"present": [], "started": []}
                plan.save(planned)
                if arguments.get("granted"):
                    progress.note_grant()
                started = await self._start(planned, arguments["again"], cwd, size)
            except OSError as error:
                raise CallError("failed", f"cannot set it up: {error.strerror}") from error
        present = [part for part, tab in planned.tabs.items() if tab in self._registry.sessions]
        return {"present": present, "started": started}

    async def _start(self, planned: Plan, again: list[str], cwd: str, size: Size) -> list[str]:
        due = {
            part: start
            for part, tab in planned.tabs.items()
            if (start := self._starting_point(part, tab, again=part in again))
        }
        await asyncio.gather(*(self._stop(planned, start) for start in due.values()))
        logins.notice_remotes()
        for part in due:
            tab, kind = planned.tabs[part], "step" if part in plan.STEPS else "service"
            (plan.in_memory() / f"{part}.log").unlink(missing_ok=True)
            try:
                if tab in self._registry.sessions:
                    await self._registry.delete(tab)
                session = self._registry.create(tab, cwd, held.program(kind, part), size, None)
                progress.expect(part, session.pid)
            except CallError as error:
                cause = f"{progress.title(part)} did not start: {error}"
                progress.record(replace(due[part], state="failed", message=cause, exit_code=1))
        return list(due)

    def _starting_point(self, part: str, tab: str, *, again: bool) -> Progress | None:
        """Gives the progress with which the part's program is to start, or None to leave it."""
        now, session = progress.of(part), self._registry.sessions.get(tab)
        runs = session is not None and session.exit_code is None
        if part not in plan.STEPS:
            wanted = again and (now.state == "failed" or not runs)
            return Progress(part, "waiting") if wanted else None
        if now.is_over or (runs and now.state != "failed"):
            return None
        if now.state == "running" and part == plan.SETUP:
            # Unlike those of `install`, its commands need not be safe to repeat.
            cause = f"{progress.title(part)} was interrupted when the workspace stopped"
            now, session = replace(now, state="failed", message=cause, exit_code=1), None
        if now.state == "failed" and not again:
            return None if session else now
        return Progress(part, "waiting", completed=now.completed if part == plan.SETUP else 0)

    async def close_part(self, arguments: Message, _channel: Channel) -> Message:
        """Gives up a step for good, and a service until it is next started."""
        async with self._changing:
            if (part := text(arguments, "part")) in (planned := plan.load()).tabs and (
                part not in plan.STEPS or not progress.of(part).is_over
            ):
                await self._stop(planned, Progress(part, "waiting"))
                progress.record(Progress(part, "closed"))
        return {}

    async def stop_services(self, _arguments: Message, _channel: Channel) -> Message:
        async with self._changing:
            planned = plan.load()
            stopping = (self._stop(planned, Progress(each, "waiting")) for each in planned.services)
            await asyncio.gather(*stopping)
        return {}

    async def _stop(self, planned: Plan, then: Progress) -> None:
        """Ends the part's program. Those that wait for the part must not take that for its end."""
        progress.expect(then.part, None)
        progress.record(then)
        session = self._registry.sessions.get(planned.tabs[then.part])
        if session and session.exit_code is None:
            proc.send([session.pid], signal.SIGTERM)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(session.ended.wait(), _STOPPING_SECONDS)
            progress.record(then)
