"""Fills the volume of a fork, or of a workspace that wakes from its archive.

Until the store records that the files are in, the sandbox has no secrets and no egress, and the
workspace is `starting`, which keeps users out. Unpacking wipes the home first, so that is what
makes it safe to repeat.
"""

import time

from onggi_common.channel.framing import Message
from onggi_controller.errors import RefusedError
from onggi_controller.reconciler import boot
from onggi_controller.reconciler.passes import NOW, SHORTLY, SOON, Again, Pass
from onggi_controller.reconciler.transfer_watch import while_wanted
from onggi_controller.runtimes.interface import RuntimeFailedError, State
from onggi_controller.sandbox import snapshot_streams
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.sandbox.systems import arrived_folders
from onggi_controller.store import archives, snapshot_attempts
from onggi_controller.store.tables import Snapshot

_WAITING, _RESTORING = "waiting for its source to be packed", "restoring its files"


async def step(it: Pass) -> Again:
    workspace = it.workspace
    if not (snapshot := await it.store.read(snapshot_attempts.get, workspace.restore_from)):
        return NOW  # the row that was read is out of date
    if snapshot.status == "failed":
        raise RuntimeFailedError(f"its source could not be copied: {snapshot.message}")
    if snapshot.status == "pending":
        if workspace.message != _WAITING:
            await it.record(message=_WAITING)
        return 2 * SHORTLY
    if workspace.message == _WAITING:
        await it.record(message="", starting_since=time.time())
    if (again := await _bring_up(it)) is not None:
        return again
    return await _fill(it, snapshot)


async def _bring_up(it: Pass) -> Again:
    workspace = it.workspace
    if not workspace.has_volume:
        await it.create_volume()
    seen = await it.runtime.observe(workspace.sandbox_id)
    if seen.state is State.GONE:  # the snapshot still has the files
        await it.record(has_volume=False)
        return await boot.wait(it, "its volume is missing", SOON)
    if seen.state is not State.RUNNING:
        return await boot.advance(it, seen)
    try:
        await it.cut_off_network()
    except UnansweredError as error:
        return await boot.wait(it, str(error), SHORTLY)
    return None


async def _fill(it: Pass, snapshot: Snapshot) -> Again:
    workspace = it.workspace
    await it.record(message=_RESTORING)
    try:
        reply = await while_wanted(
            _unpack(it, snapshot), lambda: it.store.read(archives.due, workspace)
        )
    except UnansweredError:
        if it.workspace.start_attempts >= boot.MAX_START_ATTEMPTS:
            raise
        await it.runtime.stop(workspace.sandbox_id)
        await it.record(starting_since=time.time())
        return NOW
    except RefusedError as error:
        raise RuntimeFailedError(f"its files were not restored: {error}") from None
    # The worker started on an empty home, so it is restarted on the restored one.
    await it.runtime.stop(workspace.sandbox_id)
    if (folders := arrived_folders(reply)) is not None:
        await it.runtime.adopt_system(workspace.sandbox_id, folders)
    await it.store.write(archives.finish, workspace)
    return NOW


async def _unpack(it: Pass, snapshot: Snapshot) -> Message:
    sandbox_id = it.workspace.sandbox_id
    _, reply = await snapshot_streams.restore(
        it.runtime, sandbox_id, it.storage, snapshot.key, snapshot.sha256
    )
    # The restored home still names the mirrors of the server that packed it.
    variables = {"env": it.workspace.spec.get("env", {}), "mirrors": it.settings.mirrors}
    await it.call("worker", "prepare", variables)
    return reply
