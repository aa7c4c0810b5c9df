"""Copies sidekicks' logs to the store, where they outlive a pod and can be read while it sleeps.

Every replica follows every running workspace. Entries carry a mark, so none is stored twice.
"""

import asyncio
import contextlib
import logging

from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import call, talking_to
from onggi_controller.store import egress_log
from onggi_controller.store.database import Store
from onggi_schema.api.base import Line, Shape
from onggi_schema.api.native import EgressDecision

_CALL_SECONDS = 5
_WAIT_SECONDS = 60
_LOOK_SECONDS = 2
# A workspace that floods its log must not flood the store.
_PAUSE_SECONDS, _ENTRIES_A_SECOND = 0.5, 500

log = logging.getLogger(__name__)


class _Marked(EgressDecision):
    mark: Line


class _Reply(Shape):
    entries: list[_Marked]


async def collect(
    store: Store, runtime: Runtime, workspace_id: str, sandbox_id: str, wait: int = 0
) -> int:
    """Stores the new entries and returns their number, or 0 if the sidekick does not answer."""
    last = await store.read(egress_log.newest, workspace_id, 1)
    wanted = {"limit": egress_log.MAX_ENTRIES, "after": last[0].mark if last else "", "wait": wait}
    try:
        reply = await call(runtime, sandbox_id, "sidekick", "log", wanted, wait + _CALL_SECONDS)
        async with talking_to("sidekick"):
            entries = _Reply.model_validate(reply).entries
    except RefusedError:
        return 0
    if marked := {each.mark: each.model_dump(exclude={"mark"}) for each in entries}:
        await store.write(egress_log.append, workspace_id, marked)
    return len(marked)


async def collect_forever(store: Store, runtime: Runtime) -> None:
    async def follow(workspace_id: str, sandbox_id: str) -> None:
        while True:
            count = 0
            try:
                count = await collect(store, runtime, workspace_id, sandbox_id, _WAIT_SECONDS)
            except Exception:
                log.exception("the egress log of sandbox %s was not collected", sandbox_id)
            pause = _PAUSE_SECONDS + count / _ENTRIES_A_SECOND
            await asyncio.sleep(pause if count else _LOOK_SECONDS)

    following: dict[tuple[str, str], asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            with contextlib.suppress(RefusedError):  # the store is down, and has logged why
                running = set(await store.read(egress_log.running))
                for each in running - following.keys():
                    following[each] = tasks.create_task(follow(*each))
                for each in following.keys() - running:
                    following.pop(each).cancel()
            await asyncio.sleep(_LOOK_SECONDS)
