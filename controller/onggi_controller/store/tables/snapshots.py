"""The tables of snapshots. Rows may share a stored object, which is deleted with the last row."""

import time
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from onggi_controller.store.tables.base import Base
from onggi_schema.api.snapshots import SnapshotStatus


class Snapshot(Base):
    __tablename__ = "snapshots"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    name: Mapped[str] = mapped_column(default="")
    # The workspace that it was taken of; an imported one has none.
    source_id: Mapped[str | None] = mapped_column(index=True)
    # A fork or an archive has a row of its own, which its owner can neither list nor delete.
    held_for: Mapped[str | None] = mapped_column(index=True)
    status: Mapped[SnapshotStatus] = mapped_column(String, default="pending", index=True)
    message: Mapped[str] = mapped_column(default="")
    attempts: Mapped[int] = mapped_column(default=0)
    # Each attempt has a new key, so that an abandoned writer cannot overwrite a later one's object.
    key: Mapped[str] = mapped_column(default="", index=True)
    sha256: Mapped[str] = mapped_column(default="")
    size_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    contents: Mapped[dict[str, Any]] = mapped_column(default=dict)
    created_at: Mapped[float] = mapped_column(default=time.time)
    touched_at: Mapped[float] = mapped_column(default=time.time)


class Garbage(Base):
    """A stored object that no snapshot needs. Only these are deleted, never unknown objects."""

    __tablename__ = "snapshot_litter"

    key: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[float] = mapped_column(default=0)
