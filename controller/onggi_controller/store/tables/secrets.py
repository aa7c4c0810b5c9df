"""The tables of secrets, and of the workspaces that may use a user-wide one."""

import hashlib

from sqlalchemy import (
    ForeignKey,
    String,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from onggi_controller.store.tables.base import Base
from onggi_schema.api.secrets import Kind


class SecretPermission(Base):
    """The owner's permission for one workspace to use a user-wide secret."""

    __tablename__ = "secret_loans"

    workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), primary_key=True)
    secret_id: Mapped[str] = mapped_column(ForeignKey("secrets.id"), primary_key=True, index=True)


class Secret(Base):
    __tablename__ = "secrets"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    workspace_id: Mapped[str | None] = mapped_column(ForeignKey("workspaces.id"), index=True)
    name: Mapped[str]
    hosts: Mapped[list[str]]
    kind: Mapped[Kind] = mapped_column(String)
    git_user: Mapped[str | None]
    in_environment: Mapped[bool]
    sealed: Mapped[str]
    updated_at: Mapped[float]

    permissions: Mapped[list[SecretPermission]] = relationship(
        lazy="selectin", cascade="all, delete-orphan"
    )

    @property
    def placeholder(self) -> str:
        """It depends only on the owner and name, so a running program's copy stays valid."""
        digest = hashlib.sha256(f"{self.owner_id} {self.name}".encode())
        return f"onggi_placeholder_{digest.hexdigest()[:32]}"
