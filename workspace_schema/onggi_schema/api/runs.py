"""The routes under /v1/runs, and /v1/usage."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from onggi_schema.api.base import Line, SandboxPath, Shape
from onggi_schema.api.native import Id, Tags
from onggi_schema.api.secrets import Hosts

DEFAULT_MAX_TURNS = 25
MAX_DEPTH = 20
# A prompt is also one environment variable, and Linux holds those to 128 KiB.
MAX_TEXT_BYTES = 120_000
UNCOUNTED = (
    "a command or an agent of your own reports no tokens, so a limit on them would not hold; "
    "limit its time or its turns"
)

Status = Literal["running", "complete", "failed", "paused", "budget_limited", "cancelled"]
Grouping = Literal["user", "tag"]


def _fits(text: str) -> str:
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"it is over {MAX_TEXT_BYTES} bytes; put it in a file, and name the file")
    return text


Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$"), AfterValidator(_fits)]
Tokens = Annotated[int, Field(ge=1, le=10**12)]
Seconds = Annotated[float, Field(gt=0, le=366 * 86400)]
Turns = Annotated[int, Field(ge=1, le=100_000)]


def _shallow(section: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [section]
    for _ in range(MAX_DEPTH):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [
            v for each in containers for v in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return section


class RunLimits(Shape):
    """The limits that both a start and a resume can set."""

    tokens: Tokens | None = None
    timeout_seconds: Seconds | None = None
    max_turns: Turns | None = None


class RunOptions(RunLimits):
    """What a run is to do. The server stores this record whole, and passes it to the worker."""

    cwd: SandboxPath | None = Field(None, description="By default the workspace's directory.")
    prompt: Text
    agent: Line | None = None
    description: Annotated[dict[str, Any], AfterValidator(_shallow)] | None = Field(
        None, description="For an agent of the user's own: its section of config.toml."
    )
    command: Annotated[list[Text], Field(min_length=1)] | None = None
    conversation: Line | None = Field(None, description="The id of one to continue.")
    model_hosts: Hosts = Field([], description="These pass unlisted while the run is running.")
    until: Text | None = Field(None, description="The shell command that must pass.")
    max_turns: Turns = DEFAULT_MAX_TURNS
    yolo: bool = False
    remove: bool = Field(
        False, description="Delete the workspace at the end. Nothing else may have run in it."
    )


class NewRun(RunOptions):
    workspace: Id = Field(description="The id of the workspace to run in.")
    tags: Tags = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_a_program(self) -> Self:
        if not (self.agent or self.command):
            raise ValueError("a run needs an agent or a command")
        if self.tokens and (self.command or self.description):
            raise ValueError(UNCOUNTED)
        return self


class Resumption(RunLimits):
    prompt: Text | None = None


class Run(Shape):
    id: str
    workspace: str = Field(description="The id of its workspace.")
    workspace_name: str = Field(description="What that was called when the run began.")
    cwd: str
    prompt: str = Field(description="A listing gives only its first 200 characters.")
    agent: str | None
    command: list[str] | None
    until: str | None
    remove: bool
    tags: dict[str, str]
    status: Status
    reason: str = Field(description="Why it has that status.")
    note: str = Field(description="Why it cannot be reached, lacks a patch, or kept its workspace.")
    turns: int
    tokens: int = Field(description="How many it has used.")
    exit_code: int | None
    conversation: str | None
    started_at: datetime
    finished_at: datetime | None
    events: int = Field(description="How many its log holds.")
    removed: bool = Field(description="Whether `remove` has deleted the workspace.")


class Runs(Shape):
    items: list[Run] = Field(description="Newest first.")
    next_page_cursor: str


class RunEvents(Shape):
    events: list[dict[str, Any]]
    next: int = Field(description="Give it as `offset` to get only later events.")
    run: Run = Field(description="The log is over once it is not running and `next` is `events`.")


class UsageRow(Shape):
    key: str = Field(description="A user's name, or `key:value`; empty for what has no tag.")
    runs: int
    tokens: int
    sandbox_hours: float


class Usage(Shape):
    by: Grouping
    items: list[UsageRow]
