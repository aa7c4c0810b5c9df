"""What a worker says of a run. The workload can forge all of it, so all of it is bounded."""

import contextlib
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field

from onggi_controller.errors import ConflictError, WorkspaceFaultError
from onggi_controller.runtimes.interface import Runtime
from onggi_controller.sandbox.calls import as_text, call, talking_to
from onggi_schema.api.base import Shape
from onggi_schema.api.runs import Status

MAX_PATCH_BYTES = 32 * 2**20
_PATCH_SECONDS = 120.0
_MAX_EVENT_TEXT = 128 * 1024
_MAX_BATCH = 1000
_ANSWER_SECONDS = 10.0


def _words(value: object) -> object:
    return as_text(value) if isinstance(value, str) else value


def _event_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    return value[:_MAX_EVENT_TEXT].encode(errors="replace").decode()


Words = Annotated[str, BeforeValidator(_words)]
Text = Annotated[str, BeforeValidator(_event_text)]
Count = Annotated[int, Field(ge=0, le=10**12)]
Small = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Time = Annotated[float, Field(ge=0, le=2**35)]


class State(Shape):
    status: Status
    reason: Words | None = None
    turns: Annotated[Small, Field(ge=0)]
    tokens: Count
    exit_code: Small | None = None
    conversation: Words | None = None
    finished_at: Time | None = None
    events: Count


class Event(Shape):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Text | bool | Small | Count | None]

    time: Time
    turn: Small
    type: Words


class _PatchHead(Shape):
    lacks: Words = ""


class Patch(NamedTuple):
    content: bytes
    lacks: str  # The work that it does not hold, in words.


class Report(Shape):
    state: State
    events: Annotated[list[Any], Field(max_length=_MAX_BATCH)]


async def read(runtime: Runtime, sandbox_id: str, run_id: str, offset: int, wait: float) -> Report:
    wanted = {"id": run_id, "offset": offset, "waitSeconds": wait}
    reply = await call(runtime, sandbox_id, "worker", "read_run", wanted, wait + _ANSWER_SECONDS)
    async with talking_to("worker"):
        report = Report.model_validate(reply)
    if not report.events and offset < report.state.events:
        raise WorkspaceFaultError("the workspace's worker lacks a part of the run's log")
    return report


def event_line(raw: object, offset: int, now: float, turn: int) -> str:
    """A malformed event keeps its place, so that offsets are the same here and in the sandbox."""
    with contextlib.suppress(ValueError):
        if isinstance(raw, dict):
            return Event.model_validate(raw | {"offset": offset}).model_dump_json()
    return error_line("the sandbox sent a malformed event", offset, now, turn)


def error_line(text: str, offset: int, now: float, turn: int) -> str:
    event = {"offset": offset, "time": now, "turn": turn, "type": "error", "text": text}
    return Event.model_validate(event).model_dump_json()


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
