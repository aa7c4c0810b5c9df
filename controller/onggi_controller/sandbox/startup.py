"""Has a sandbox run its template's `install`, `services` and `setup`, and stores their tabs.

The sandbox knows what is done, since that goes with its files into a fork or a snapshot. We choose
the tabs' names, and believe the worker only about which of them exist.
"""

import contextlib
import itertools
from collections.abc import Collection, Sequence
from typing import Any

from onggi_common.sandbox import SANDBOX_HOME
from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import call, talking_to
from onggi_controller.store import sessions, tables
from onggi_controller.store.database import Store
from onggi_schema.api.base import Shape
from onggi_schema.api.sessions import SessionRequest
from onggi_schema.api.startup import StartupRequest

INSTALL, SETUP = "install", "setup"
# The worker gives a service 8 s to end.
_STOP_SECONDS = 10.0


class _Tabs(Shape):
    present: set[str]
    started: set[str]


def parts_of(spec: dict[str, Any]) -> list[str]:
    """They are in the order in which they start."""
    install, setup = ([step] if spec.get(step) else [] for step in (INSTALL, SETUP))
    return [*install, *spec.get("services", ()), *setup]


async def start(
    store: Store,
    runtime: Runtime,
    workspace: tables.Workspace,
    wanted: StartupRequest,
    *,
    again: Collection[str],
    granted: bool = False,
) -> None:
    """Starts what is due. Of the parts that have failed or were stopped, only `again` are due."""
    spec = workspace.spec
    names = _tab_names(parts_of(spec), await store.read(sessions.of, [workspace.id]), wanted.beside)
    arguments = wanted.model_dump(exclude={"beside"}) | {
        "steps": {step: spec.get(step, []) for step in (INSTALL, SETUP)},
        "services": spec.get("services", {}),
        "tabs": names,
        "again": list(again),
        "granted": granted,
    }
    reply = await call(runtime, workspace.sandbox_id, "worker", "start_up", arguments)
    async with talking_to("worker"):
        tabs = _Tabs.model_validate(reply)
    cwd = workspace.directory or SANDBOX_HOME
    request = SessionRequest(cwd=cwd, cols=wanted.cols, rows=wanted.rows).model_dump(mode="json")
    present = {part: name for part, name in names.items() if part in tabs.present}
    await store.write(sessions.set_startup_tabs, workspace.id, present, tabs.started, request)


def _tab_names(parts: list[str], rows: Sequence[tables.Session], beside: str) -> dict[str, str]:
    """A part's tab has its name, unless a session of the user's has that."""
    known = {sessions.startup_part(row): row.name for row in rows}
    taken, names = {beside, *(row.name for row in rows)}, {}
    for part in parts:
        choices = itertools.chain([part], (f"{part}-{n}" for n in itertools.count(2)))
        names[part] = known.get(part) or next(each for each in choices if each not in taken)
        taken.add(names[part])
    return names


async def stop_services(runtime: Runtime, workspace: tables.Workspace) -> None:
    """Call this just before a stop, which would give a database too little time to close."""
    if workspace.observed == "ready" and workspace.spec.get("services"):
        with contextlib.suppress(RefusedError):
            await call(runtime, workspace.sandbox_id, "worker", "stop_services", {}, _STOP_SECONDS)
