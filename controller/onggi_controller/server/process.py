"""Runs a controller until it is told to stop. Its workspaces go on without it."""

import asyncio
import contextlib
import fcntl
import gc
import json
import logging
import os
import signal
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from onggi_common.home import paths
from onggi_common.home.files import replace_privately
from onggi_controller import disk_reserve, metrics
from onggi_controller.background import usage_meter
from onggi_controller.background.restore_guard import spare_used_volumes
from onggi_controller.background.snapshot_collector import tidy_forever
from onggi_controller.background.snapshot_recovery import doubt_unfinished
from onggi_controller.crypto.server_secret import derive, read_secret
from onggi_controller.crypto.tokens import Signer
from onggi_controller.crypto.vault import Vault
from onggi_controller.errors import AlreadyRunningError, SetupError
from onggi_controller.reconciler.converge import Converger
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.reconciler.warm_pool import Warmer
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.runtimes.local import LocalRuntime
from onggi_controller.sandbox.egress_collector import collect_forever
from onggi_controller.server.sockets import Listener, bind_path, bind_port, own_url
from onggi_controller.services.idle import judge_forever
from onggi_controller.services.local_key import renew_local_key
from onggi_controller.services.retirement import retire_forever
from onggi_controller.services.sessions.end import expire_forever
from onggi_controller.services.workspaces import Lifecycle
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import open_storage
from onggi_controller.store import sandboxes
from onggi_controller.store.database import Store
from onggi_controller.tasks import repeat
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller

_FIRST_SWEEP_SECONDS = 3.0
_SWEEP_SECONDS = 15.0

log = logging.getLogger(__name__)


async def serve(state: Path, settings: Settings, host: str, port: int) -> None:
    disk_reserve.make_room(state)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_sole_controller(state))
        public = stack.enter_context(bind_port(host, port, settings))
        port = public.getsockname()[1]
        record = state / paths.CONTROLLER_RECORD
        secret = read_secret(state, settings)
        store = stack.enter_context(contextlib.closing(Store.open(state, settings)))
        if settings.runtime == "local":
            about = {"format": 1, "pid": os.getpid(), "port": port, "postgresql": store.shared}
            replace_privately(record, json.dumps(about))
            await store.write(renew_local_key, state)

        runtime = _runtime(state, settings, derive(secret, "channels"), port)
        vault = Vault(derive(secret, "secrets"))
        storage = open_storage(settings, state)
        reconciler = Reconciler(Converger(store, runtime, settings, port, vault, storage))
        with reconciler.held_back():  # the store may be a backup, which no pass may act on yet
            await runtime.open(reconciler.nudge)
            stack.push_async_callback(runtime.close)
            stack.push_async_callback(reconciler.close)
            await spare_used_volumes(store, runtime)
            await doubt_unfinished(store, runtime)
        warmer = Warmer(store, runtime, reconciler, settings)
        lifecycle = Lifecycle(store, runtime, reconciler, warmer, settings, vault)
        stack.push_async_callback(lifecycle.follower.close)
        stack.push_async_callback(lifecycle.packer.close)
        stack.callback(asyncio.create_task(usage_meter.beat_forever(store, runtime)).cancel)
        await reconciler.sweep(_FIRST_SWEEP_SECONDS)
        stack.callback(asyncio.create_task(tidy_forever(store, storage)).cancel)
        stack.callback(asyncio.create_task(collect_forever(store, runtime)).cancel)
        stack.callback(asyncio.create_task(lifecycle.emptier.forever()).cancel)
        for forever in (_sweep_forever, expire_forever, judge_forever, retire_forever):
            stack.callback(asyncio.create_task(forever(lifecycle)).cancel)
        if settings.metrics_port:
            metrics.publish(host, settings.metrics_port, lambda: _census(store))

        def stop() -> None:
            on_port.should_exit = on_path.should_exit = True

        def go_down() -> None:
            record.unlink(missing_ok=True)
            stop()

        app = make_app(Controller(lifecycle, Signer(derive(secret, "tokens")), go_down))
        app.state.own_url = own_url(public, settings)
        on_port, on_path = Listener(app, settings.tls_cert, settings.tls_key), Listener(app)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        private = stack.enter_context(bind_path(state / paths.CONTROLLER_SOCKET))
        gc.freeze()  # or each full collection would hold up every terminal to walk our modules
        public.listen()
        log.info("listening on %s://%s:%d", "https" if settings.tls_cert else "http", host, port)
        await asyncio.gather(on_port.serve([public]), on_path.serve([private]))


def _runtime(state: Path, settings: Settings, secret: bytes, port: int) -> Runtime:
    if settings.runtime == "local":
        return LocalRuntime(state, settings.disk_reserve)
    if not find_spec("kubernetes"):
        raise SetupError('Kubernetes needs an extra: pip install ".[kubernetes]"')
    from onggi_controller.runtimes.kubernetes import KubernetesRuntime

    return KubernetesRuntime(secret, port)


async def _sweep_forever(lifecycle: Lifecycle) -> None:
    async def sweep() -> None:
        await lifecycle.follower.adopt()
        await lifecycle.packer.adopt()
        await lifecycle.warmer.replenish()
        await lifecycle.reconciler.sweep(0)

    await repeat(sweep, _SWEEP_SECONDS, "a sweep failed")


def _census(store: Store) -> Mapping[str, int]:
    with store.transaction(writes=False) as db:
        return sandboxes.census(db)


@contextlib.contextmanager
def _sole_controller(state: Path) -> Iterator[None]:
    with open(state / paths.CONTROLLER_LOCK, "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunningError(
                f"a controller is already running on {state}; `onggi down` stops it"
            ) from None
        yield
