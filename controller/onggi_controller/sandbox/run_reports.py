"""Reads a run's log and patch from its worker. The workload can forge both, so both are bounded."""

import contextlib
from typing import NamedTuple

from onggi_controller.errors import ConflictError, WorkspaceFaultError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import call, talking_to
from onggi_controller.store.run_events import RunReport, Words
from onggi_schema.api.base import Shape

MAX_PATCH_BYTES = 32 * 2**20
_PATCH_SECONDS = 120.0
_ANSWER_SECONDS = 10.0


class _PatchHead(Shape):
    lacks: Words = ""


class Patch(NamedTuple):
    content: bytes
    lacks: str  # a description of any work that the patch leaves out


async def read(
    runtime: Runtime, sandbox_id: str, run_id: str, offset: int, wait: float
) -> RunReport:
    wanted = {"id": run_id, "offset": offset, "waitSeconds": wait}
    reply = await call(runtime, sandbox_id, "worker", "read_run", wanted, wait + _ANSWER_SECONDS)
    async with talking_to("worker"):
        report = RunReport.model_validate(reply)
    if not report.events and offset < report.state.events:
        raise WorkspaceFaultError("the workspace's worker lacks a part of the run's log")
    return report


async def fetch_patch(runtime: Runtime, sandbox_id: str, run_id: str) -> Patch:
    patch = bytearray()
    async with talking_to("worker", _PATCH_SECONDS):
        with contextlib.closing(await runtime.dial(sandbox_id, "worker")) as channel:
            head = _PatchHead.model_validate(await channel.call("run_patch", {"id": run_id}))
            while (chunk := await channel.receive()) != b"":
                if not isinstance(chunk, bytes):
                    raise ConnectionResetError("the patch broke off")
                patch += chunk
                if len(patch) > MAX_PATCH_BYTES:
                    raise ConflictError(
                        f"the patch is over the limit of {MAX_PATCH_BYTES // 2**20} MiB; "
                        "`onggi pull` takes the result"
                    )
    return Patch(bytes(patch), head.lacks)
