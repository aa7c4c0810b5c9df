"""The tables of runs and of usage. Their rows outlive their workspace."""

import time
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from onggi_controller.store.tables.base import Base
from onggi_schema.api.runs import RunOptions, Status


class RunTag(Base):
    __tablename__ = "run_tags"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class Run(Base):
    __tablename__ = "runs"
    __table_args__ = (Index(None, "owner_id", "number"),)

    number: Mapped[int] = mapped_column(primary_key=True)  # orders the pages of a listing
    id: Mapped[str] = mapped_column(unique=True)
    owner_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), index=True)
    workspace_name: Mapped[str]
    request: Mapped[dict[str, Any]]
    started_at: Mapped[float] = mapped_column(default=time.time)
    finished_at: Mapped[float | None]

    status: Mapped[Status] = mapped_column(String, default="running")
    reason: Mapped[str] = mapped_column(default="")
    note: Mapped[str] = mapped_column(default="")
    turns: Mapped[int] = mapped_column(default=0)
    tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    exit_code: Mapped[int | None]
    conversation: Mapped[str | None]
    removed: Mapped[bool] = mapped_column(default=False)

    # Each resume raises this, so that a late report of an earlier end cannot end the run again.
    leg: Mapped[int] = mapped_column(default=1)
    # Until this time, the call that starts this leg may be in flight. It is 0 once that has
    # arrived.
    expected_until: Mapped[float] = mapped_column(default=0)
    # Whether the sandbox has more of the log to copy, as it does if it stopped during the run.
    following: Mapped[bool] = mapped_column(default=True, index=True)
    position: Mapped[int] = mapped_column(BigInteger, default=0)  # in the sandbox's log
    events: Mapped[int] = mapped_column(default=0)
    log_bytes: Mapped[int] = mapped_column(default=0)
    log_cut: Mapped[bool] = mapped_column(default=False)
    # Its owner deleted it, and the row is left only to count in usage.
    deleted: Mapped[bool] = mapped_column(default=False)

    tags: Mapped[list[RunTag]] = relationship(lazy="selectin", cascade="all, delete-orphan")
    accounts: Mapped[list["RunAccount"]] = relationship(
        cascade="all, delete-orphan", order_by="RunAccount.number"
    )

    @property
    def options(self) -> RunOptions:
        """The `request` column, typed. It was validated on arrival, under the rules of that day."""
        return RunOptions.model_construct(**self.request)


class RunAccount(Base):
    """A stretch of a run that counts for one user. Each resume or transfer begins another."""

    __tablename__ = "run_accounts"

    number: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    # The run's total of tokens when this stretch began, and when it ended.
    first_token: Mapped[int] = mapped_column(BigInteger, default=0)
    last_token: Mapped[int | None] = mapped_column(BigInteger)
    ended_at: Mapped[float | None]
    # The workspace's tags as the user last knew them, once they have lost the workspace.
    former_tags: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))


class RunEvent(Base):
    __tablename__ = "run_events"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    # The log's size with this event, which bounds a page without reading it.
    log_bytes: Mapped[int]
    line: Mapped[str]  # JSON


class RunPatch(Base):
    __tablename__ = "run_patches"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    content: Mapped[bytes]


class TokenUse(Base):
    """What a run reported in one minute."""

    __tablename__ = "token_uses"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    minute: Mapped[int] = mapped_column(primary_key=True)
    tokens: Mapped[int] = mapped_column(BigInteger)


class Uptime(Base):
    """One start of a workspace's sandbox, and how long it is known to have run."""

    __tablename__ = "uptimes"

    number: Mapped[int] = mapped_column(primary_key=True)
    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), index=True)
    instance: Mapped[str]
    started_at: Mapped[float]
    seen_at: Mapped[float]
    ongoing: Mapped[bool] = mapped_column(default=True)
    # The user that it counts for, if the workspace has since been transferred.
    former_owner_id: Mapped[str | None]
    former_tags: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
