"""One pass over one sandbox: compare the store with the runtime, and take the next step.

A pass keeps nothing in memory and every step can be repeated, so the next pass recovers from a
crash at any line. A volume is deleted only when the store says so, and is recreated only to restore
a snapshot.
"""

import contextlib
import logging
import time
from dataclasses import replace

from onggi_controller.crypto.vault import Vault
from onggi_controller.errors import RefusedError
from onggi_controller.reconciler import (
    boot,
    hibernation,
    image,
    install,
    restore,
    strays,
    worker_config,
)
from onggi_controller.reconciler.lease import Leaseholder
from onggi_controller.reconciler.passes import NOW, SHORTLY, SOON, Again, Pass
from onggi_controller.runtimes.interface import (
    Observation,
    Runtime,
    RuntimeFailedError,
    State,
    Volume,
)
from onggi_controller.sandbox import fence, tabs
from onggi_controller.sandbox.calls import UnansweredError, call
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import Storage
from onggi_controller.store import sandboxes, secrets
from onggi_controller.store.database import Store
from onggi_controller.store.text import as_text

_RESEND_CONFIG_SECONDS, _WITHDRAW_SECONDS = 5.0, 2.0

log = logging.getLogger(__name__)


class Converger:
    def __init__(
        self,
        store: Store,
        runtime: Runtime,
        settings: Settings,
        own_port: int,
        vault: Vault,
        storage: Storage,
    ) -> None:
        self.store, self.storage = store, storage
        self._parts = (store, runtime, settings, own_port, vault, storage)
        self._leases = Leaseholder(store)

    async def converge(self, sandbox_id: str) -> Again:
        # Most passes find nothing to do, and need no lease to see that.
        if not (it := await self._begin(sandbox_id)) or await _at_rest(it):
            return None
        async with self._leases.holding(sandbox_id) as held:
            if not held:
                return SOON
            try:
                return await _step(it) if (it := await self._begin(sandbox_id)) else None
            except sandboxes.OvertakenError:
                return NOW

    async def _begin(self, sandbox_id: str) -> Pass | None:
        if not (workspace := await self.store.read(sandboxes.in_sandbox, sandbox_id)):
            return None
        its_secrets = await self.store.read(secrets.in_workspace, workspace)
        return Pass(*self._parts, workspace, its_secrets)


async def _at_rest(it: Pass) -> bool:
    workspace = it.workspace
    if strays.is_recorded_as_down(workspace):
        return strays.is_down(await it.runtime.observe(workspace.sandbox_id))
    if not workspace.settled or workspace.observed != "ready":
        return workspace.settled and workspace.observed == "archived"
    if worker_config.is_due(it):
        return False
    seen = await it.runtime.observe(workspace.sandbox_id)
    now = (seen.state, seen.instance, _digest(it))
    return now == (State.RUNNING, workspace.proven_instance, workspace.configuration_digest)


async def _step(it: Pass) -> Again:
    if it.workspace.desired == "deleted":
        await it.runtime.destroy(it.workspace.sandbox_id)
        await it.record(observed="deleted")
        it.store.owes_scrub = True
    elif it.workspace.spare_volume:
        asleep = it.workspace.desired == "hibernated"
        await it.discard_volume("archived" if asleep else "starting")
    elif strays.is_recorded_as_down(it.workspace):
        return await strays.stop(it)
    elif it.workspace.desired == "hibernated":
        if it.workspace.in_trash and it.workspace.observed == "ready":
            await _withdraw_secrets(it)
        return await hibernation.step(it)
    elif it.workspace.observed == "failed":
        await it.record()
    else:
        try:
            return await (restore.step(it) if it.workspace.restore_from else _run(it))
        except (RuntimeFailedError, RefusedError) as error:
            if isinstance(error, RefusedError) and it.workspace.observed == "ready":
                raise  # never end a user's programs because a call failed
            await it.stop(observed="failed", message=as_text(str(error)))
    return None


async def _withdraw_secrets(it: Pass) -> None:
    """Withdraws secrets first, since a worker can delay the saving of its tabs before a stop."""
    sandbox_id, told = it.workspace.sandbox_id, it.configuration()
    with contextlib.suppress(RefusedError):
        await call(it.runtime, sandbox_id, "sidekick", "configure", told, _WITHDRAW_SECONDS)


async def _run(it: Pass) -> Again:
    sandbox_id = it.workspace.sandbox_id
    if it.workspace.install_phase == "unfinished":
        raise RuntimeFailedError(
            "its dependencies did not finish installing, which is tried only once; "
            "it holds none of your files, so delete it and make a new one"
        )
    if it.workspace.install_phase == "closing":
        return await install.close(it)
    if not it.workspace.has_volume:
        await it.create_volume()
    seen = await it.runtime.observe(sandbox_id)
    same = seen.state is State.RUNNING and seen.instance == it.workspace.proven_instance
    if seen.state in (State.UNKNOWN, State.GONE):
        return await boot.advance(it, seen)
    if it.workspace.install_phase == "open":
        return await install.follow(it, seen)
    if it.workspace.observed == "ready" and not same:
        return await _note_loss(it, seen)
    if seen.state is State.RUNNING:
        return await _make_ready(it, seen.instance)
    return await boot.advance(it, seen)


async def _note_loss(it: Pass, seen: Observation) -> Again:
    last_stop = as_text(seen.reason) or "Its sandbox was ended."
    if seen.rebooted:
        await it.stop(
            desired="hibernated",
            observed="hibernated",
            last_stop=last_stop,
            starting_since=time.time(),
            start_attempts=0,
        )
        return NOW if it.workspace.packing else None
    await it.record(
        observed="starting",
        last_stop=f"Restarted: {last_stop}",
        starting_since=time.time(),
        start_attempts=0,
        proven_instance="",
    )
    return NOW


async def _make_ready(it: Pass, instance: str) -> Again:
    workspace = it.workspace
    volume = Volume(workspace.sandbox_id, workspace.id, restores=workspace.restores)
    try:
        await it.call("sidekick", "configure", it.configuration())
        if instance != workspace.proven_instance:
            await fence.prove_fence(it.runtime, workspace.sandbox_id)
        if workspace.owner and workspace.install_phase in ("pending", "imaged"):
            await it.runtime.assign(replace(volume, empty=True))
            if image.is_due(it):
                await image.make_system(it)
                return NOW
            if await install.begin(it, instance):
                return NOW
            await it.record(install_phase="done")  # only now may secrets come in
            if it.secrets:
                await it.call("sidekick", "configure", it.configuration())
        if workspace.owner and workspace.observed == "starting":
            # The volume is marked after the install window is stored as closed, and before any
            # upload. `background.restore_guard` relies on that order.
            await it.runtime.assign(volume)
        worker_digest = await worker_config.send(it)
        if workspace.owner and workspace.observed == "starting":
            await tabs.revive(it.store, it.runtime, it.workspace)
    except UnansweredError as error:
        # Its programs take a moment to listen, which is not worth telling the owner.
        return SOON if workspace.observed == "ready" else await boot.wait(it, str(error), SHORTLY)
    for problem in (problems := [*await boot.what_it_lacks(it), *it.credentials().problems]):
        log.error("workspace %s: %s", workspace.id, problem)
    await it.record(
        observed="ready",
        message=problems[0] if problems else "",
        install_phase="done",
        proven_instance=instance,
        configuration_digest=_digest(it),
        worker_config_digest=worker_digest,
    )
    return _RESEND_CONFIG_SECONDS if worker_config.is_due(it) else None


def _digest(it: Pass) -> str:
    return it.vault.digest(it.configuration())
