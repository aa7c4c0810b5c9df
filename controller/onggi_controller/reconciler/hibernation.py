"""The steps for a workspace that should be hibernated: stop it, pack it, or drop its volume.

A sandbox that is started only to be packed gets no secret, no network and no tabs. Its workspace
stays `hibernated`, which keeps users out.
"""

import time

from onggi_controller.errors import RefusedError, UnavailableError
from onggi_controller.reconciler import boot
from onggi_controller.reconciler.idle_check import cancel_stop_if_in_use, note_processes
from onggi_controller.reconciler.passes import NOW, SHORTLY, SOON, Again, Pass
from onggi_controller.runtimes.interface import RuntimeFailedError, State
from onggi_controller.sandbox import startup, tabs
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.store import archives, snapshot_attempts, snapshots
from onggi_controller.store.text import as_text


async def step(it: Pass) -> Again:
    workspace = it.workspace
    if workspace.observed == "archived":
        await it.record()
        return None
    if workspace.observed != "hibernated":
        return await _stop(it)
    if await it.store.read(snapshots.waits_for, workspace.id):
        try:
            return await _start_for_packing(it)
        except UnavailableError:
            raise  # an outage of the store must not fail the snapshot
        except (RuntimeFailedError, RefusedError) as error:
            reason = as_text(f"its sandbox did not start: {error}")
            await it.store.write(snapshot_attempts.fail_all, reason, workspace.id)
            return NOW
    if not workspace.archiving:
        await it.stop(packing=False)
        return None
    await it.stop()
    it.workspace = await it.store.write(archives.give_up_volume, it.workspace)
    return NOW


async def _stop(it: Pass) -> Again:
    if it.workspace.observed == "ready" and it.workspace.owner:
        await tabs.save(it.store, it.runtime, it.workspace)
        await note_processes(it.store, it.runtime, it.workspace)
    if await cancel_stop_if_in_use(it.store, it.runtime, it.settings, it.workspace):
        return NOW
    await startup.stop_services(it.runtime, it.workspace)
    await it.stop(observed="hibernated", message="", starting_since=time.time(), start_attempts=0)
    return NOW if it.workspace.packing else None


async def _start_for_packing(it: Pass) -> Again:
    """Starts the sandbox with no network. The packer begins once `proven_instance` is set."""
    seen = await it.runtime.observe(it.workspace.sandbox_id)
    if seen.state is State.RUNNING and seen.instance == it.workspace.proven_instance:
        return SOON
    if it.workspace.proven_instance and seen.state is not State.UNKNOWN:
        await it.record(proven_instance="", starting_since=time.time(), start_attempts=0)
    if seen.state is not State.RUNNING:
        return await boot.advance(it, seen)
    try:
        await it.cut_off_network()
    except UnansweredError as error:
        return await boot.wait(it, str(error), SHORTLY)
    await it.record(proven_instance=seen.instance)
    return SOON
