"""The routes under /v1/, for what Kimchi's protocol lacks."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from onggi_schema.api.base import WORKSPACE_ID_PATTERN, Line, SandboxPath, Shape
from onggi_schema.api.sessions import Session
from onggi_schema.api.sharing import Role
from onggi_schema.tags import check_tags
from onggi_schema.templates.fields import Dependencies
from onggi_schema.templates.template import Template

Status = Literal["starting", "ready", "hibernated", "archived", "failed", "deleting"]
Id = Annotated[str, Field(pattern=WORKSPACE_ID_PATTERN)]
Name = Annotated[Line, Field(min_length=1)]
Tags = Annotated[dict[str, str], AfterValidator(check_tags)]


class NewWorkspace(Shape):
    name: Name = Field(description="Gets a number added if the caller already uses it.")
    directory: SandboxPath | None = None
    spec: Template | None = None
    template_name: Line | None = Field(None, description="Takes the place of `spec`.")
    agent_dependencies: Dependencies = Field(
        [], description="Tried in turn until one installs. If none does, `agentProblem` says why."
    )
    tags: Tags = Field(default_factory=dict)
    from_snapshot: Id | None = Field(None, description="Fork it, with its template and directory.")
    from_workspace: Id | None = Field(None, description="Fork it as it is now.")


class WorkspaceChange(Shape):
    name: Name | None = None
    directory: SandboxPath | None = None
    tags: Tags | None = Field(None, description="Takes the place of all its tags.")


class BlockedHost(Shape):
    host: str
    port: int
    reason: str
    time: str
    grantable: bool = Field(description="Whether it was refused only for want of a grant.")


class Workspace(Shape):
    id: str
    name: str
    owner: str = Field(description="Its owner's name.")
    role: Role = Field(description="What the caller is to it.")
    status: Status
    message: str = Field(description="What it waits for, or why it last stopped or failed.")
    held_awake_by: list[str] = Field(description="What keeps it from hibernating.")
    last_stop: str = Field(description="Why it last stopped.")
    ended_processes: list[str] = Field(
        description="What its last stop ended. Empty once it runs, but in the reply that woke it."
    )
    settled: bool = Field(description="False while it starts, stops or is being archived.")
    directory: str = Field(description="The project's directory in the sandbox.")
    spec: dict[str, Any] = Field(description="The template that it was created with.")
    agent_problem: str = Field(description="Why `agentDependencies` did not install.")
    tags: dict[str, str]
    created_at: datetime
    sessions: list[Session]
    blocked: list[BlockedHost] = Field(description="Last refused and not since allowed.")


class Workspaces(Shape):
    items: list[Workspace]
    next_page_cursor: str


class EgressDecision(Shape):
    time: str
    host: str
    port: int
    allowed: bool
    reason: str


class EgressLog(Shape):
    entries: list[EgressDecision]
    cursor: int = Field(description="Give it as `after` to get only later entries.")
