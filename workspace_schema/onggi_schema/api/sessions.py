"""The worker routes of Kimchi's protocol. docs/api.md says which fields are our own."""

import base64
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from onggi_schema.api.base import Line, SandboxPath, Shape
from onggi_schema.api.secrets import GitUser, Hosts, SecretName, SecretValue
from onggi_schema.api.startup import StartupState

SESSION_NAME_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"

Argument = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class GitSource(Shape):
    repo: Annotated[str, StringConstraints(max_length=2048, pattern=r"^[^\x00-\x20\x7f]+$")]
    branch: Line | None = None
    target_directory: Line | None = None
    no_history: bool = False


class SessionDetails(Shape):
    git: GitSource | None = None


class SessionRequest(Shape):
    agent_mode: Literal["PTY", "ACP"] = "PTY"
    cwd: SandboxPath | None = None
    yolo: bool = False
    details: SessionDetails | None = None
    tags: Annotated[dict[Line, Line], Field(max_length=32)] = Field(default_factory=dict)
    command: Annotated[list[Argument], Field(min_length=1)] | None = None
    agent: Line | None = Field(None, description="The coding agent that `command` runs.")
    model_hosts: Hosts = Field([], description="These pass unlisted while the session exists.")
    cols: Annotated[int, Field(ge=1, le=1000)] = 80
    rows: Annotated[int, Field(ge=1, le=1000)] = 24


class SessionStatus(Shape):
    alive: bool
    exit_code: int | None
    out_of_memory: bool
    agent_running: bool = False
    agent_state: Literal["working", "waiting"] | None = Field(
        None, description="Null if there is no live agent, or its state cannot be told."
    )
    client_connected: bool
    connected_through_bridge: bool = False
    started_at: datetime
    last_activity_at: datetime
    finished_at: datetime | None


class Session(SessionRequest, SessionStatus):
    name: str
    fresh_clone: bool = False
    startup: str | None = Field(None, description="`install`, `setup` or a service, for its tab.")
    startup_state: StartupState | None = Field(None, description="Null if it cannot be told.")


class WorkerStatus(Shape):
    session_status: dict[str, SessionStatus]
    last_activity_at: datetime
    any_agent_running: bool


class GitAuthor(Shape):
    name: Line | None = None
    email: Line | None = None


class GitAuthorRequest(Shape):
    user: GitAuthor


def _decoded(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode(value, validate=True).strip().decode("latin-1")
    except ValueError:
        raise ValueError("it must be in standard base64") from None


class SecretRequest(Shape):
    name: SecretName
    value: Annotated[SecretValue, BeforeValidator(_decoded), Field(description="In base64.")]
    inject_into_env: bool = False


class HostLogin(Shape):
    user: GitUser
    secret_ref: SecretName


class HostIdentity(HostLogin):
    host: str
