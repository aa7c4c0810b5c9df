"""A run's options, and what the server says of runs. Plain classes spare loading pydantic."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Status = Literal["running", "complete", "failed", "paused", "budget_limited", "cancelled"]


@dataclass(frozen=True)
class Limits:
    tokens: int | None = None
    timeout: float | None = None  # in seconds
    max_turns: int | None = None

    def to_request(self) -> dict[str, Any]:
        return given(tokens=self.tokens, timeoutSeconds=self.timeout, maxTurns=self.max_turns)


@dataclass(frozen=True)
class RunOptions:
    """What a user asks of a run. The command and the SDK fill it in, and the rest pass it on."""

    prompt: str
    command: Sequence[str] = ()  # runs in place of the agent
    until: str | None = None
    limits: Limits = Limits()
    yolo: bool = False
    remove: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)

    def to_request(self) -> dict[str, Any]:
        return self.limits.to_request() | given(
            prompt=self.prompt,
            command=list(self.command) or None,
            until=self.until,
            yolo=self.yolo,
            remove=self.remove,
            tags=dict(self.tags),
        )


@dataclass(frozen=True)
class RunAgent:
    """The agent that a teleport has readied for a run. For a command, only `model_hosts` is set."""

    name: str | None = None
    description: Mapping[str, Any] | None = None  # A described agent's section of config.toml.
    conversation: str | None = None
    model_hosts: Sequence[str] = ()

    def to_request(self) -> dict[str, Any]:
        return given(
            agent=self.name,
            description=self.description,
            conversation=self.conversation,
            modelHosts=list(self.model_hosts),
        )


@dataclass(frozen=True)
class Run:
    id: str
    workspace: str  # its id
    workspace_name: str
    status: Status
    reason: str
    note: str  # says why it cannot be reached, lacks a patch, or kept its workspace
    turns: int
    tokens: int
    exit_code: int | None
    prompt: str
    agent: str | None
    command: list[str] | None
    until: str | None
    cwd: str
    conversation: str | None
    tags: dict[str, str]
    remove: bool
    removed: bool
    started_at: str
    finished_at: str | None
    events: int  # how many its log holds

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(**{each.name: reply[_camel(each.name)] for each in dataclasses.fields(cls)})

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        return {"run": fields.pop("id"), **fields}


@dataclass(frozen=True)
class Event:
    """`data` holds the fields of its type. All of it comes from the sandbox, and is untrusted."""

    offset: int
    time: str
    turn: int
    type: str
    data: dict[str, Any]

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        data = dict(reply)
        return cls(data.pop("offset"), data.pop("time"), data.pop("turn"), data.pop("type"), data)

    @property
    def text(self) -> str:
        """Only a `message`, an `output`, a `notice` and an `error` have any text."""
        return str(self.data.get("text", ""))

    def to_json(self) -> dict[str, Any]:
        head = {"offset": self.offset, "time": self.time, "turn": self.turn, "type": self.type}
        return head | self.data


@dataclass(frozen=True)
class Batch:
    events: list[Event]
    next: int  # the offset of the event after these
    run: Run

    @property
    def caught_up(self) -> bool:
        return self.next >= self.run.events


@dataclass(frozen=True)
class UsageRow:
    key: str  # a user's name, or `key:value`; empty for what has no tag
    runs: int
    tokens: int
    sandbox_hours: float

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(reply["key"], reply["runs"], reply["tokens"], reply["sandboxHours"])


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
