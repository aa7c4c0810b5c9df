"""Ends every process of a session: first as a closed terminal would, then by force."""

import asyncio
import contextlib
import os
import signal
import time

_GRACE_SECONDS = 2
_POLL_SECONDS = 0.02


async def end_processes(leader: int, *, leader_has_ended: bool) -> None:
    if leader_has_ended and leader in members(leader):
        return  # The number has since gone to another process.
    _signal(leader, signal.SIGHUP, signal.SIGCONT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while members(leader) and time.monotonic() < deadline:  # noqa: ASYNC110 (not our children)
        await asyncio.sleep(_POLL_SECONDS)
    _signal(leader, signal.SIGKILL)


def _signal(leader: int, *numbers: int) -> None:
    for pid in members(leader):
        for number in numbers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def members(leader: int) -> list[int]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError):
            # A leader that was forked a moment ago may not have made its session yet.
            if pid == leader or os.getsid(pid) == leader:
                found.append(pid)
    return found
