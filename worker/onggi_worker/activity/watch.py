"""The `activity {}` call, from which the controller decides whether to hibernate.

In its reply, `holds` lists what keeps the workspace awake, `work` the holds that are still under
way, `processes` what a stop would end, and `idleSeconds` how long there has been no hold.

There is no timer. Each call compares counters with those of the previous call, and treats any
change as having happened now, so idleness is never overstated.
"""

import asyncio
import functools
import itertools
import os
import socket
import time
from collections.abc import Iterable

from onggi_common.channel.calls import Channel, Handler
from onggi_common.channel.framing import Message
from onggi_worker.activity import marks
from onggi_worker.activity.jobs import Jobs
from onggi_worker.activity.meter import Meter
from onggi_worker.activity.processes import KEEPER, every_process, without_services
from onggi_worker.activity.program_names import programs_lost_on_stop
from onggi_worker.activity.waiting_work import waiting_work

_MOST_NAMED = 8
_LONG_CALLS = {
    "clone": "a clone",
    "store_history": "a transfer",
    "run_patch": "a transfer",
    "pack_home": "a snapshot",
}


def with_activity(handlers: dict[str, Handler], link: socket.socket) -> dict[str, Handler]:
    watch = _Watch(handlers["sessions"], link)
    held = {
        name: functools.partial(watch.hold, _LONG_CALLS[name], handler)
        for name, handler in handlers.items()
        if name in _LONG_CALLS
    }
    return {**handlers, **held, "activity": watch.report}


class _Watch:
    def __init__(self, list_sessions: Handler, link: socket.socket) -> None:
        self._list_sessions, self._link = list_sessions, link
        self._meter = Meter()
        self._marks = {each: each.read() for each in (marks.TYPING, marks.TURN, marks.SSH)}
        self._open_calls: list[str] = []
        self._last_active = time.monotonic()
        self._was_held = False
        self._looking = asyncio.Lock()

    async def hold(
        self, words: str, handler: Handler, arguments: Message, channel: Channel
    ) -> Message | None:
        self._open_calls.append(words)
        try:
            return await handler(arguments, channel)
        finally:
            self._open_calls.remove(words)
            self._last_active = time.monotonic()

    async def report(self, _arguments: Message, channel: Channel) -> Message:
        async with self._looking:
            listed = await self._list_sessions({}, channel) or {}
            turns = [f"the agent in {s['name']}" for s in listed["sessions"] if s["agentRunning"]]
            # Use a thread, so that reading thousands of processes does not delay a keystroke.
            working, unfinished, lost_on_stop = await asyncio.to_thread(self._check_processes)
            holds = [*turns, *self._open_calls, *self._brief_use(), *working]
            if holds or self._was_held:  # An earlier hold may have lasted until just now.
                self._last_active = time.monotonic()
            self._was_held = bool(holds)
            return {
                "holds": _first_few(holds),
                "work": _first_few([*turns, *self._open_calls, *unfinished]),
                "processes": lost_on_stop,
                "idleSeconds": time.monotonic() - self._last_active,
            }

    def _brief_use(self) -> list[str]:
        before, self._marks = self._marks, {each: each.read() for each in self._marks}
        return [each.words for each in before if before[each] != self._marks[each]]

    def _check_processes(self) -> tuple[list[str], list[str], list[str]]:
        processes = without_services(every_process())
        ours = {
            each.pid: module
            for each in processes.values()
            if each.parent in (KEEPER, os.getpid()) and (module := each.module())
        } | {KEEPER: "onggi_worker.keeper"}
        jobs = Jobs(self._link, processes)
        busy = self._meter.busy(processes, ours, jobs)
        working = _first_few(itertools.chain(waiting_work(processes, ours, jobs), busy))
        unfinished = [*working, *self._meter.just_busy(processes)]
        return working, unfinished, _first_few(programs_lost_on_stop(processes, ours, jobs))


def _first_few(names: Iterable[str]) -> list[str]:
    """Returns the first few distinct names, and does not consume the rest of the iterable."""
    found: dict[str, None] = {}
    for name in names:
        found[name] = None
        if len(found) == _MOST_NAMED:
            break
    return list(found)
