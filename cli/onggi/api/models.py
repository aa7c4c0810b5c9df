"""The server's replies about workspaces. They are plain classes, as pydantic is slow to load."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Session:
    name: str
    alive: bool
    exit_code: int | None
    out_of_memory: bool
    cwd: str
    last_activity_at: str
    started_at: str
    agent: str | None = None
    agent_state: str | None = None  # "working" or "waiting"
    startup: str | None = None  # "install", "setup" or a service's name, if this is its tab
    startup_state: str | None = None

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        keys = ("name", "alive", "exitCode", "outOfMemory", "cwd", "lastActivityAt", "startedAt")
        more = ("agent", "agentState", "startup", "startupState")
        return cls(*(reply[key] for key in (*keys, *more)))


@dataclass(frozen=True)
class Startup:
    """The part of the template's start-up that is waited for. The sandbox wrote its texts."""

    state: str  # "waiting", "running", "failed", or "done" if no part is left
    part: str
    message: str
    exit_code: int
    output: str

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(*(reply[key] for key in ("state", "part", "message", "exitCode", "output")))

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "closed")


@dataclass(frozen=True)
class BlockedHost:
    host: str
    port: int
    reason: str
    time: str
    grantable: bool

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(*(reply[key] for key in ("host", "port", "reason", "time", "grantable")))


@dataclass(frozen=True)
class Usage:
    """The keys are the protocol's, such as `RamBytes`. A kind with no limit has no key there."""

    used: dict[str, int]
    limits: dict[str, int]

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        def amounts(prefix: str) -> dict[str, int]:
            return {
                k.removeprefix(prefix): int(n) for k, n in reply.items() if k.startswith(prefix)
            }

        return cls(amounts("current"), amounts("max"))


@dataclass(frozen=True)
class Quota:
    user: Usage
    organization: Usage


@dataclass(frozen=True)
class Workspace:
    id: str
    name: str
    status: str
    message: str
    directory: str
    spec: dict[str, Any]
    created_at: str
    sessions: list[Session]
    blocked: list[BlockedHost] = field(default_factory=list)
    agent_problem: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    held_awake_by: list[str] = field(default_factory=list)
    last_stop: str = ""
    owner: str = ""
    role: str = "owner"  # the caller's role: "owner", "guest" or "watcher"
    ended_processes: list[str] = field(default_factory=list)

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(
            **{key: reply[key] for key in ("id", "name", "status", "message", "directory", "spec")},
            created_at=reply["createdAt"],
            agent_problem=reply["agentProblem"],
            tags=reply["tags"],
            held_awake_by=reply["heldAwakeBy"],
            last_stop=reply["lastStop"],
            ended_processes=reply["endedProcesses"],
            owner=reply["owner"],
            role=reply["role"],
            sessions=[Session.from_reply(each) for each in reply["sessions"]],
            blocked=[BlockedHost.from_reply(each) for each in reply["blocked"]],
        )

    @property
    def asleep(self) -> bool:
        return self.status in ("hibernated", "archived")

    def stop_notice(self) -> str:
        """Names the programs that its last stop ended."""
        names = ", ".join(self.ended_processes)
        return f"{self.name} had stopped, which ended: {names}. Start again what you still need."

    def session(self, name: str) -> Session | None:
        return next((each for each in self.sessions if each.name == name), None)

    def free_session_name(self, stem: str) -> str:
        names = [stem, *(f"{stem}-{number + 2}" for number in range(len(self.sessions)))]
        return next(name for name in names if not self.session(name))


@dataclass(frozen=True)
class TrashedWorkspace:
    id: str
    name: str
    deleted_at: str
    purge_at: str  # It may be purged sooner, if the server needs the room.

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(*(reply[key] for key in ("id", "name", "deletedAt", "purgeAt")))


@dataclass(frozen=True)
class Share:
    user: str
    read_only: bool
    created_at: str

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        return cls(reply["user"], reply["readOnly"], reply["createdAt"])


@dataclass(frozen=True)
class Snapshot:
    id: str
    name: str
    status: str  # "pending", "ready" or "failed"
    message: str
    workspace_id: str | None  # None if it was imported
    workspace_name: str
    size_bytes: int
    created_at: str

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        keys = ("id", "name", "status", "message", "workspaceId", "workspaceName")
        return cls(*(reply[key] for key in (*keys, "sizeBytes", "createdAt")))


@dataclass(frozen=True)
class Secret:
    """A secret's description. No server gives its value back."""

    name: str
    hosts: list[str]
    kind: str
    placeholder: str
    workspace_id: str | None  # None for a user-wide one
    problem: str
    allowed_in: list[str]
    updated_at: str

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Self:
        keys = ("name", "hosts", "kind", "placeholder", "workspace", "problem")
        return cls(*(reply[key] for key in (*keys, "allowedIn", "updatedAt")))

    def serves(self, workspace_id: str) -> bool:
        """Tells whether it is the workspace's own secret, or a user-wide one allowed there."""
        return workspace_id in (self.workspace_id, *self.allowed_in)
