"""The tables of workspaces, their sessions and egress logs, and the leases on their sandboxes."""

import time
from typing import Any, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    ForeignKey,
    Index,
    String,
    UniqueConstraint,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.store.states import (
    DESIRED_TRANSITIONS,
    OBSERVED_TRANSITIONS,
    Desired,
    Observed,
    transition,
)
from onggi_controller.store.tables.accounts import User
from onggi_controller.store.tables.base import Base
from onggi_schema.api.native import Status

# A workspace that is `imaged` has its system, and is otherwise still `pending`.
InstallPhase = Literal["pending", "imaged", "open", "closing", "done", "unfinished"]


class Workspace(Base):
    """A deleted workspace keeps its row, so that a late upsert cannot bring its id back."""

    __tablename__ = "workspaces"
    __table_args__ = (
        Index(None, "owner_id", "number"),
        Index("ix_workspaces_owner_id_name", "owner_id", text("lower(name)"), "number"),
        # With these indexes, a sweep reads no row of a sleeping workspace.
        Index(None, "observed", "desired"),
        Index(None, "observed", "packing"),
        Index(None, "observed", "spare_volume"),
        Index(None, "desired", "deleted_at"),
        Index(None, "desired", "owner_id", "deleted_at"),
    )

    number: Mapped[int] = mapped_column(primary_key=True)  # orders the pages of a listing
    id: Mapped[str] = mapped_column(unique=True)
    # The runtime's name for it. A warm sandbox has this name before it has a workspace.
    sandbox_id: Mapped[str] = mapped_column(unique=True)
    # A warm sandbox has no owner, and its name is the runtime's edition.
    owner_id: Mapped[str | None] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    directory: Mapped[str | None]
    tags: Mapped[dict[str, Any]] = mapped_column(default=dict)  # kept after deletion, for usage
    created_at: Mapped[float] = mapped_column(default=time.time)

    spec: Mapped[dict[str, Any]] = mapped_column(default=dict)
    cpu_millicores: Mapped[int] = mapped_column(BigInteger, default=0)
    memory_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    disk_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    agent_dependencies: Mapped[list[str]] = mapped_column(default=list)
    agent_problem: Mapped[str] = mapped_column(default="")
    model_hosts: Mapped[list[str]] = mapped_column(default=list)  # those of its sessions
    run_hosts: Mapped[list[str]] = mapped_column(default=list)  # those of its running runs
    git_hosts: Mapped[list[str]] = mapped_column(default=list)
    git_logins: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Egress entries that the owner allowed on top of the template, which never changes.
    grants: Mapped[list[str]] = mapped_column(default=list)
    # The newest refusals in its egress log, one for each host and port.
    blocked: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    # Whether a user's program may have run in it. If so, no clean-up may delete it.
    used: Mapped[bool] = mapped_column(default=False)
    # Whether the stock client made it. That client's user has no overlay to answer questions in.
    stock_client: Mapped[bool] = mapped_column(default=False)
    # It was handed over, and its new owner has yet to open a terminal or session in it.
    unopened: Mapped[bool] = mapped_column(default=False)

    # Any change that gives the reconciler work raises `generation`. The reconciler copies that to
    # `observed_generation` when it has acted on it.
    desired: Mapped[Desired] = mapped_column(String, default="running")
    generation: Mapped[int] = mapped_column(default=1)

    observed: Mapped[Observed] = mapped_column(String, default="starting")
    observed_generation: Mapped[int] = mapped_column(default=0)
    message: Mapped[str] = mapped_column(default="")
    last_stop: Mapped[str] = mapped_column(default="")
    starting_since: Mapped[float] = mapped_column(default=time.time)
    start_attempts: Mapped[int] = mapped_column(default=0)
    has_volume: Mapped[bool] = mapped_column(default=False)
    proven_instance: Mapped[str] = mapped_column(default="")
    configuration_digest: Mapped[str] = mapped_column(default="")
    worker_config_digest: Mapped[str] = mapped_column("briefing_digest", default="")
    install_phase: Mapped[InstallPhase] = mapped_column(String, default="pending")
    install_until: Mapped[float] = mapped_column(default=0)

    held_awake_by: Mapped[list[str]] = mapped_column(default=list)
    # The user's processes, as last seen. They are kept after a stop, so that a wake can list them.
    processes: Mapped[list[str]] = mapped_column(default=list)
    last_active_at: Mapped[float] = mapped_column(default=time.time)
    stopped_at: Mapped[float | None]  # since when it has been hibernated

    # A snapshot may be waiting for it, so its sandbox may be up though it is hibernated.
    packing: Mapped[bool] = mapped_column(default=False)
    archiving: Mapped[str] = mapped_column(default="")  # the snapshot that is to replace its volume
    restore_from: Mapped[str] = mapped_column(default="")  # the snapshot that has its files
    # Its volume holds nothing that `restore_from` lacks, and must go before anything else is done.
    spare_volume: Mapped[bool] = mapped_column(default=False)

    # When it went to the trash, where it is kept hibernated. A purge leaves this as it is.
    deleted_at: Mapped[float | None]
    # Whether a program deleted it after finding no commit, stash or edit that existed only there.
    disposable: Mapped[bool] = mapped_column(default=False)
    restores: Mapped[int] = mapped_column(default=0)  # how often it has left the trash

    owner: Mapped[User | None] = relationship(lazy="joined")

    # SQLAlchemy calls these at every assignment, so no code can change a state unchecked.
    @validates("desired")
    def _check_desired(self, _column: str, new: Desired) -> Desired:
        return transition(DESIRED_TRANSITIONS, self.desired, new)

    @validates("observed")
    def _check_observed(self, _column: str, new: Observed) -> Observed:
        return transition(OBSERVED_TRANSITIONS, self.observed, new)

    @property
    def shape(self) -> SandboxShape:
        return SandboxShape(self.cpu_millicores, self.memory_bytes, self.disk_bytes)

    @property
    def in_trash(self) -> bool:
        return self.deleted_at is not None and self.desired == "hibernated"

    @property
    def status(self) -> Status:
        if self.desired == "deleted" or self.observed == "deleted" or self.in_trash:
            return "deleting"
        return self.observed

    @property
    def settled(self) -> bool:
        busy = self.observed == "starting" or self.archiving or self.spare_volume
        return not busy and self.observed_generation == self.generation


IN_TRASH = (Workspace.desired == "hibernated") & Workspace.deleted_at.is_not(None)
# The workspaces that listings show and routes reach, including one whose purge has only begun.
VISIBLE = (Workspace.observed != "deleted") & Workspace.deleted_at.is_(None)


class Session(Base):
    __tablename__ = "sessions"

    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    request: Mapped[dict[str, Any]]
    exit_code: Mapped[int | None]
    out_of_memory: Mapped[bool] = mapped_column(default=False)
    agent_running: Mapped[bool | None]
    started_at: Mapped[float] = mapped_column(default=time.time)
    last_activity_at: Mapped[float] = mapped_column(default=time.time)
    finished_at: Mapped[float | None]


class Lease(Base):
    __tablename__ = "leases"

    sandbox_id: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    until: Mapped[float]


class EgressDecision(Base):
    """A copy of a sidekick's log entry, since a pod's own log goes with the pod."""

    __tablename__ = "egress_decisions"
    __table_args__ = (UniqueConstraint("workspace_id", "mark"),)

    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    mark: Mapped[str]  # the sidekick's name for the entry
    entry: Mapped[dict[str, Any]]
