"""Asks a sandbox's worker and sidekick what is active. One that does not answer counts as busy."""

import asyncio
from typing import Annotated

from pydantic import Field

from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime, Service
from onggi_controller.sandbox.calls import UnansweredError, UnsupportedError, call, talking_to
from onggi_controller.store.text import as_text
from onggi_schema.api.base import Shape

_CALL_SECONDS = 10.0
_MAX_HOLDS, _MAX_HOLD_LENGTH = 8, 120


class ActivityReport(Shape):
    holds: list[str]
    idle_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    processes: list[str] | None = None  # those that a stop would end; only the worker reports them
    # The holds that are still under way; only the worker reports them.
    work: list[str] | None = None


async def ask(
    runtime: Runtime, sandbox_id: str, service: Service, seconds: float = _CALL_SECONDS
) -> ActivityReport:
    """Raises RefusedError."""
    reply = await call(runtime, sandbox_id, service, "activity", {}, seconds)
    async with talking_to(service):
        report = ActivityReport.model_validate(reply)
    holds = _few(report.holds)
    return ActivityReport(
        holds=holds,
        idle_seconds=0 if holds else report.idle_seconds,
        processes=report.processes and _few(report.processes),
        work=holds if report.work is None else _few(report.work),
    )


async def ask_both(runtime: Runtime, sandbox_id: str) -> ActivityReport:
    async def ask_or_assume_busy(service: Service) -> ActivityReport:
        try:
            return await ask(runtime, sandbox_id, service)
        except UnansweredError:
            reason = f"a {service} that does not answer"
        except UnsupportedError:
            reason = f"a {service} that cannot report; hibernate it once to update it"
        except RefusedError:
            reason = f"a {service} whose report failed"
        return ActivityReport(holds=[reason], idle_seconds=0, work=[reason])

    worker, sidekick = await asyncio.gather(
        ask_or_assume_busy("worker"), ask_or_assume_busy("sidekick")
    )
    idle = min(worker.idle_seconds, sidekick.idle_seconds)
    return ActivityReport(
        holds=worker.holds + sidekick.holds,
        idle_seconds=idle,
        processes=worker.processes,
        work=[*(worker.work or ()), *(sidekick.work or ())],
    )


def _few(names: list[str]) -> list[str]:
    return [_printable(each) for each in names[:_MAX_HOLDS]]


def _printable(words: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in as_text(words[:_MAX_HOLD_LENGTH]))
