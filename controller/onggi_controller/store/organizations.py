"""What an operator sets for an organization: defaults, quotas and named templates."""

import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.store.tables import NamedTemplate, Organization, User

DEFAULT_ORGANIZATION = "default"


def ensure(db: Transaction, name: str) -> Organization:
    if not (organization := db.scalar(select(Organization).filter_by(name=name))):
        db.add(organization := Organization(id=str(uuid.uuid4()), name=name))
        db.flush()
    return organization


def named(db: Transaction, name: str) -> Organization:
    """Creates only the default organization on demand, so that a misspelt name changes nothing."""
    if name == DEFAULT_ORGANIZATION:
        return ensure(db, name)
    if not (organization := db.scalar(select(Organization).filter_by(name=name))):
        raise NotFoundError(f"there is no organization {name}; `admin key create --org` makes one")
    return organization


def users(db: Transaction, organization: Organization) -> Sequence[User]:
    return db.scalars(select(User).filter_by(organization=organization).order_by(User.name)).all()


def user_named(db: Transaction, organization: Organization, name: str) -> User:
    if not (user := db.scalar(select(User).filter_by(organization=organization, name=name))):
        raise NotFoundError(f"{organization.name} has no user {name}; `admin key create` makes one")
    return user


def templates(db: Transaction, organization_id: str, after: str = "") -> Sequence[NamedTemplate]:
    query = select(NamedTemplate).filter_by(organization_id=organization_id)
    return db.scalars(query.where(NamedTemplate.id > after).order_by(NamedTemplate.id)).all()


def template(db: Transaction, organization_id: str, name: str) -> NamedTemplate:
    known = {each.name: each for each in templates(db, organization_id)}
    if name not in known:
        choices = ", ".join(sorted(known)) or "none"
        raise RefusedError(f"there is no template named {name}; the organization has: {choices}")
    return known[name]


def set_template(
    db: Transaction, organization_id: str, name: str, description: str, spec: dict[str, Any]
) -> None:
    identity = {"organization_id": organization_id, "name": name}
    row = db.scalar(select(NamedTemplate).filter_by(**identity))
    row = row or NamedTemplate(id=str(uuid.uuid4()), **identity)
    row.description, row.spec = description, spec
    db.add(row)
