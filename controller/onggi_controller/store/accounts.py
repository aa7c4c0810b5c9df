"""Users and their API keys."""

import hashlib
import secrets
import time
import uuid
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import NotFoundError
from onggi_controller.store import organizations
from onggi_controller.store.tables import ApiKey, User


def _digest(key: str) -> str:
    # A key is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(db: Transaction, user_name: str, organization_name: str) -> tuple[str, ApiKey]:
    """Make a key, and its user and organization if they are new. Only its hash is kept."""
    organization = organizations.ensure(db, organization_name)
    user = db.scalar(select(User).filter_by(organization_id=organization.id, name=user_name))
    user = user or User(id=str(uuid.uuid4()), name=user_name, organization=organization)
    key_id = secrets.token_hex(6)
    key = f"onggi_{key_id}_{secrets.token_hex(32)}"
    record = ApiKey(id=key_id, user=user, digest=_digest(key))
    db.add(record)
    return key, record


def live_key(db: Transaction, key: str) -> ApiKey | None:
    return db.scalar(select(ApiKey).filter_by(digest=_digest(key), revoked_at=None))


def live_key_by_id(db: Transaction, key_id: str) -> ApiKey | None:
    return db.scalar(select(ApiKey).filter_by(id=key_id, revoked_at=None))


def all_keys(db: Transaction) -> Sequence[ApiKey]:
    return db.scalars(select(ApiKey).order_by(ApiKey.created_at)).all()


def revoke_key(db: Transaction, key_id: str) -> None:
    if not (key := db.get(ApiKey, key_id)):
        raise NotFoundError("no key has that id; `onggi admin key list` shows the ids")
    key.revoked_at = key.revoked_at or time.time()
