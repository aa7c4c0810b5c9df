"""The tables of organizations, users, keys and sign-ins, and the audit log."""

import time
from typing import Any, Literal

from sqlalchemy import (
    ForeignKey,
    String,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from onggi_controller.store.tables.base import Base


class Organization(Base):
    __tablename__ = "organizations"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    defaults: Mapped[dict[str, Any]] = mapped_column(default=dict)
    quota: Mapped[dict[str, Any]] = mapped_column(default=dict)
    user_quota: Mapped[dict[str, Any]] = mapped_column(default=dict)


class NamedTemplate(Base):
    __tablename__ = "templates"
    __table_args__ = (UniqueConstraint("organization_id", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    organization_id: Mapped[str] = mapped_column(ForeignKey("organizations.id"))
    name: Mapped[str]
    description: Mapped[str]
    spec: Mapped[dict[str, Any]]


class User(Base):
    __tablename__ = "users"
    __table_args__ = (UniqueConstraint("organization_id", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    organization_id: Mapped[str] = mapped_column(ForeignKey("organizations.id"))
    name: Mapped[str]
    quota: Mapped[dict[str, Any]] = mapped_column(default=dict)

    # An inner join, nested in a workspace's outer one, would make SQLite read every user.
    organization: Mapped[Organization] = relationship(lazy="joined")


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[float] = mapped_column(default=time.time)
    revoked_at: Mapped[float | None]
    # Set for a user's own Kimchi key or a console's sign-in: the id of the key that it came from.
    registered_by: Mapped[str | None]
    kind: Mapped[Literal["key", "console", "oidc"]] = mapped_column(String, default="key")
    expires_at: Mapped[float | None]

    user: Mapped[User] = relationship(lazy="joined", innerjoin=True)


class AuditEvent(Base):
    __tablename__ = "audit_events"

    number: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[float] = mapped_column(default=time.time)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    action: Mapped[str]
    workspace_id: Mapped[str | None]
    details: Mapped[dict[str, Any]]

    user: Mapped[User] = relationship(lazy="joined", innerjoin=True)


class SignInCode(Base):
    __tablename__ = "sign_in_codes"

    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    key_id: Mapped[str | None]  # the key that asked for it; None after an OIDC sign-in
    challenge: Mapped[str]  # a terminal's PKCE challenge; empty for the console
    expires_at: Mapped[float]


class Identity(Base):
    __tablename__ = "identities"

    issuer: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
