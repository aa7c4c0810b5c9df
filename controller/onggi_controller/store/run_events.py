"""A run's state and log events, in the form that the store accepts.

They come from a worker, and the workload can forge all of them, so every field is bounded.
"""

import contextlib
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from onggi_controller.store.text import as_text
from onggi_schema.api.base import Shape
from onggi_schema.api.runs import Status

_MAX_EVENT_TEXT = 128 * 1024
_MAX_BATCH = 1000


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


class RunReport(Shape):
    state: State
    events: Annotated[list[Any], Field(max_length=_MAX_BATCH)]


def event_line(raw: object, offset: int, now: float, turn: int) -> str:
    """A malformed event becomes an error line, so that offsets match those in the sandbox."""
    with contextlib.suppress(ValueError):
        if isinstance(raw, dict):
            return Event.model_validate(raw | {"offset": offset}).model_dump_json()
    return error_line("the sandbox sent a malformed event", offset, now, turn)


def error_line(text: str, offset: int, now: float, turn: int) -> str:
    event = {"offset": offset, "time": now, "turn": turn, "type": "error", "text": text}
    return Event.model_validate(event).model_dump_json()
