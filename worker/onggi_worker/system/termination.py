"""Ends every process of a session: first with SIGHUP, as a closed terminal would, then SIGKILL."""

import asyncio
import signal
import time

from onggi_worker.system.proc import members, send

_GRACE_SECONDS = 2
_POLL_SECONDS = 0.02


async def end_processes(leader: int, *, leader_has_ended: bool) -> None:
    if leader_has_ended and leader in members(leader):
        return  # The leader's pid now belongs to another process.
    send(members(leader), signal.SIGHUP, signal.SIGCONT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while members(leader) and time.monotonic() < deadline:  # noqa: ASYNC110 (not our children)
        await asyncio.sleep(_POLL_SECONDS)
    send(members(leader), signal.SIGKILL)
