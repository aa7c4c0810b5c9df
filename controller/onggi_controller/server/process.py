"""Starts a controller's parts in order, and serves until it is stopped. Sandboxes outlive it."""

import asyncio
import contextlib
import fcntl
import gc
import json
import logging
import os
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path

from onggi_common.home import paths
from onggi_common.home.files import replace_privately
from onggi_controller import disk_reserve, metrics
from onggi_controller.background import usage_meter
from onggi_controller.background.restore_guard import protect_used_volumes
from onggi_controller.background.snapshot_collector import collect_garbage_forever
from onggi_controller.background.snapshot_recovery import recheck_unfinished
from onggi_controller.crypto.server_secret import derive, read_secret
from onggi_controller.crypto.tokens import Signer
from onggi_controller.crypto.vault import Vault
from onggi_controller.errors import AlreadyRunningError
from onggi_controller.reconciler.converge import Converger
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.reconciler.warm_pool import WarmPool
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.sandbox.egress_collector import collect_forever
from onggi_controller.server.sockets import Listener, bind_path, bind_port, own_url
from onggi_controller.services.context import Context
from onggi_controller.services.idle import check_idle_forever
from onggi_controller.services.local_key import renew_local_key
from onggi_controller.services.retirement import retire_forever
from onggi_controller.services.sessions.end import expire_forever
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
    kind = runtime_kind(settings)
    disk_reserve.make_room(state)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_sole_controller(state))
        public = stack.enter_context(bind_port(host, port, settings))
        port = public.getsockname()[1]
        record = state / paths.CONTROLLER_RECORD
        secret = read_secret(state, settings)
        store = stack.enter_context(contextlib.closing(Store.open(state, settings)))
        if kind.on_this_machine:
            about = {"format": 1, "pid": os.getpid(), "port": port, "postgresql": store.shared}
            replace_privately(record, json.dumps(about))
            await store.write(renew_local_key, state)

        runtime = kind.create(state, settings, derive(secret, "channels"), port)
        vault = Vault(derive(secret, "secrets"))
        storage = open_storage(settings, state)
        reconciler = Reconciler(Converger(store, runtime, settings, port, vault, storage))
        with reconciler.paused():  # the store may be a backup, which no pass may act on yet
            await runtime.open(reconciler.nudge)
            stack.push_async_callback(runtime.close)
            stack.push_async_callback(reconciler.close)
            await protect_used_volumes(store, runtime)
            await recheck_unfinished(store, runtime)
        warm_pool = WarmPool(store, runtime, reconciler, settings)
        context = Context(store, runtime, reconciler, warm_pool, settings, vault)
        stack.push_async_callback(context.run_mirror.close)
        stack.push_async_callback(context.packer.close)
        stack.callback(asyncio.create_task(usage_meter.meter_forever(store, runtime)).cancel)
        await reconciler.sweep(_FIRST_SWEEP_SECONDS)
        stack.callback(asyncio.create_task(collect_garbage_forever(store, storage)).cancel)
        stack.callback(asyncio.create_task(collect_forever(store, runtime)).cancel)
        stack.callback(asyncio.create_task(context.trash_purger.forever()).cancel)
        for forever in (_sweep_forever, expire_forever, check_idle_forever, retire_forever):
            stack.callback(asyncio.create_task(forever(context)).cancel)
        if settings.metrics_port:
            metrics.publish(host, settings.metrics_port, lambda: _census(store))

        def stop() -> None:
            on_port.should_exit = on_path.should_exit = True

        def go_down() -> None:
            record.unlink(missing_ok=True)
            stop()

        app = make_app(Controller(context, Signer(derive(secret, "tokens")), go_down))
        app.state.own_url = own_url(public, settings)
        on_port, on_path = Listener(app, settings.tls_cert, settings.tls_key), Listener(app)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        private = stack.enter_context(bind_path(state / paths.CONTROLLER_SOCKET))
        gc.freeze()  # or each full collection would stall terminals to scan our modules
        gc.set_threshold(2000)  # The start is over, and frequent collections are short ones.
        public.listen()
        log.info("listening on %s://%s:%d", "https" if settings.tls_cert else "http", host, port)
        await asyncio.gather(on_port.serve([public]), on_path.serve([private]))


async def _sweep_forever(context: Context) -> None:
    async def sweep() -> None:
        await context.run_mirror.adopt()
        await context.packer.adopt()
        await context.warm_pool.replenish()
        await context.reconciler.sweep(0)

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
