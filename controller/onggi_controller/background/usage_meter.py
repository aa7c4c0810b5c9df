"""Periodically confirms which sandboxes really run, for the sandbox hours in `store.usage`."""

from onggi_controller.runtimes.interface import Runtime, State
from onggi_controller.store import usage
from onggi_controller.store.database import Store
from onggi_controller.tasks import repeat


async def confirm_running(store: Store, runtime: Runtime) -> None:
    running = {}
    for sandbox_id, instance in (await store.read(usage.counting)).items():
        seen = await runtime.observe(sandbox_id)
        if seen.state is State.RUNNING and seen.instance == instance:
            running[sandbox_id] = instance
    if running:
        await store.write(usage.confirm, running)


async def meter_forever(store: Store, runtime: Runtime) -> None:
    await repeat(
        lambda: confirm_running(store, runtime),
        usage.BEAT_SECONDS,
        "sandbox hours were not recorded",
    )
