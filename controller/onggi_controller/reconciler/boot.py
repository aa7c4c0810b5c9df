"""Gets a sandbox from stopped to running, within a time and a number of attempts."""

import contextlib
import time

from onggi_controller.errors import RefusedError
from onggi_controller.reconciler import image
from onggi_controller.reconciler.passes import NOW, SOON, Again, Pass
from onggi_controller.runtimes.interface import Observation, RuntimeFailedError, State
from onggi_controller.store.text import as_text

MAX_START_ATTEMPTS = 3


async def advance(it: Pass, seen: Observation) -> Again:
    """Takes the next step towards starting a sandbox that is not running."""
    match seen.state:
        case State.UNKNOWN:
            return await _wait_for_runtime(it, as_text(seen.reason))
        case State.GONE:
            raise RuntimeFailedError(
                "its volume is missing; restore it from a backup, or delete the workspace"
            )
        case State.STARTING:
            return await wait(it, seen.reason, SOON)
    return await _start(it, seen)


async def wait(it: Pass, reason: str, again: float) -> Again:
    if _overdue(it):
        waited = f"it did not start within {it.settings.start_timeout:g} s"
        raise RuntimeFailedError(f"{waited}: {reason}" if reason else waited)
    if again >= SOON:
        await _tell(it, as_text(reason))
    return again


async def _wait_for_runtime(it: Pass, reason: str) -> Again:
    """The runtime is unreachable, so the start cannot time out. The owner is shown why it waits."""
    await _tell(it, reason)
    return SOON


async def _tell(it: Pass, reason: str) -> None:
    if it.workspace.observed == "starting" and reason != it.workspace.message:
        await it.record(message=reason)


async def _start(it: Pass, seen: Observation) -> Again:
    attempts, since = it.workspace.start_attempts, it.workspace.starting_since
    if attempts >= MAX_START_ATTEMPTS:
        raise RuntimeFailedError(seen.reason or "it stopped as soon as it had started")
    # A workspace may have broken its own system. Its owner must still be able to get at the work.
    rescue = attempts == MAX_START_ATTEMPTS - 1 and it.workspace.install_phase == "done"
    try:
        await it.runtime.start(
            it.workspace.sandbox_id, it.workspace.shape, bare=rescue or image.is_due(it)
        )
    except OSError as error:
        # Throttling or an outage is not the sandbox's fault, so it costs no attempt.
        return await wait(it, str(error), SOON)
    if not attempts and _overdue(it):
        since = time.time()  # an outage used up the time limit before the first attempt
    await it.record(start_attempts=attempts + 1, starting_since=since)
    return NOW


async def what_it_lacks(it: Pass) -> list[str]:
    """Tells the owner of a sandbox that is ready, if it was started without its own system."""
    if it.workspace.start_attempts >= MAX_START_ATTEMPTS:
        with contextlib.suppress(RefusedError):
            if (await it.call("worker", "system", {})).get("setAside") is True:
                return ["it did not start on its own system, and runs without until its next wake"]
    return []


def _overdue(it: Pass) -> bool:
    return time.time() - it.workspace.starting_since > it.settings.start_timeout
