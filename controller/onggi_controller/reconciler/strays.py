"""Stops a sandbox that is up while the store says that it is down.

A start may take effect after its stop, and a restored store may have missed a wake. Left alone,
such a sandbox would be outside quotas, and keep its old policy and secrets.
"""

import logging
import time

from onggi_controller.reconciler.passes import SOON, Again, Pass
from onggi_controller.runtimes.interface import Observation, State
from onggi_controller.sandbox import egress_collector
from onggi_controller.store.tables import Workspace

log = logging.getLogger(__name__)


def is_recorded_as_down(workspace: Workspace) -> bool:
    asleep = workspace.observed == "hibernated" and not workspace.packing
    return workspace.settled and (asleep or workspace.observed == "failed")


def is_down(seen: Observation) -> bool:
    return seen.state in (State.STOPPED, State.GONE)


async def stop(it: Pass) -> Again:
    workspace = it.workspace
    if is_down(seen := await it.runtime.observe(workspace.sandbox_id)):
        return None
    if seen.state is State.UNKNOWN:
        return SOON  # no sweep visits a stopped workspace, so this task must retry
    log.warning("workspace %s is %s, but its sandbox is up", workspace.id, workspace.observed)
    await it.record(
        last_stop="It was running without the server's knowledge.",
        stopped_at=workspace.stopped_at and time.time(),  # it may be in use, so restart its expiry
    )
    await egress_collector.collect(it.store, it.runtime, workspace.id, workspace.sandbox_id)
    await it.stop()
    return None
