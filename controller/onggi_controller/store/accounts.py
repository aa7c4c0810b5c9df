"""Users and their API keys."""

import hashlib
import math
import secrets
import time
import uuid
from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, ForbiddenError, NotFoundError
from onggi_controller.store import audit, organizations
from onggi_controller.store.tables import ApiKey, User

MAX_REGISTERED_KEYS = 20
# Built once, since every request checks a key. The time is read at each use.
_IN_DATE = ApiKey.expires_at.is_(None) | (ApiKey.expires_at > bindparam("now", callable_=time.time))
LIVE_KEYS = select(ApiKey).filter_by(revoked_at=None).where(_IN_DATE)
_LIVE_BY_DIGEST = LIVE_KEYS.filter_by(digest=bindparam("digest"))


def digest_of(key: str) -> str:
    # Our keys are 256 random bits and weak keys cannot be registered, so a slow or salted hash
    # would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(db: Transaction, user_name: str, organization_name: str) -> tuple[str, ApiKey]:
    """Make a key, and its user and organization if they are new. Only its hash is kept."""
    organization = organizations.ensure(db, organization_name)
    user = db.scalar(select(User).filter_by(organization_id=organization.id, name=user_name))
    user = user or User(id=str(uuid.uuid4()), name=user_name, organization=organization)
    key_id = secrets.token_hex(6)
    key = f"onggi_{key_id}_{secrets.token_hex(32)}"
    record = ApiKey(id=key_id, user=user, digest=digest_of(key))
    db.add(record)
    return key, record


def live_key(db: Transaction, key: str) -> ApiKey | None:
    return db.scalar(_LIVE_BY_DIGEST, {"digest": digest_of(key)})


def live_key_by_id(db: Transaction, key_id: str) -> ApiKey | None:
    return db.scalar(LIVE_KEYS.filter_by(id=key_id))


def all_keys(db: Transaction) -> Sequence[ApiKey]:
    return db.scalars(select(ApiKey).order_by(ApiKey.created_at)).all()


def revoke_key(db: Transaction, key_id: str) -> None:
    if not (key := db.get(ApiKey, key_id)):
        raise NotFoundError("no key has that id; `onggi admin key list` shows the ids")
    # The keys that it registered are revoked too, or their user could still get in with those.
    key.revoked_at = key.revoked_at or time.time()
    for child_id in db.scalars(select(ApiKey.id).filter_by(registered_by=key_id)).all():
        revoke_key(db, child_id)


def register_key(db: Transaction, caller: ApiKey, key: str, restore: bool) -> tuple[ApiKey, bool]:
    """Accepts a user's own Kimchi key from now on. Also returns whether the key is new."""
    if caller.kind == "console":
        raise ForbiddenError("only an Onggi key can register a Kimchi key")
    if not live_key_by_id(db, caller.id):
        raise ConflictError("your API key has just been revoked")
    if known := db.scalar(select(ApiKey).filter_by(digest=digest_of(key))):
        if known.user_id != caller.user_id:
            raise ConflictError(
                "another user has registered that Kimchi key; get one of your own with "
                "`kimchi login`"
            )
        if not known.revoked_at:
            if known.expires_at and known.expires_at < (caller.expires_at or math.inf):
                known.expires_at, known.registered_by = caller.expires_at, caller.id
            return known, False
        if not restore:
            raise ConflictError(
                "your Kimchi key was revoked on this server; get a new one with `kimchi login`, "
                "or run `onggi kimchi-key add` if it is still safe"
            )
        db.delete(known)  # the key gets a new id, so its old workspace tokens stay invalid
        db.flush()
    if len(registered_keys(db, caller.user_id)) >= MAX_REGISTERED_KEYS:
        raise ConflictError(
            f"you have {MAX_REGISTERED_KEYS} Kimchi keys; `onggi kimchi-key revoke` an old one"
        )
    record = ApiKey(
        id=secrets.token_hex(6),
        user_id=caller.user_id,
        digest=digest_of(key),
        created_at=time.time(),
        registered_by=caller.id,
        expires_at=caller.expires_at,
    )
    db.add(record)
    audit.record(db, caller.user_id, "kimchi-key.add", None, {"id": record.id})
    return record, True


def registered_keys(db: Transaction, user_id: str) -> Sequence[ApiKey]:
    live = LIVE_KEYS.filter_by(user_id=user_id, kind="key")
    return db.scalars(
        live.where(ApiKey.registered_by.is_not(None)).order_by(ApiKey.created_at)
    ).all()


def revoke_registered_key(db: Transaction, user_id: str, key_id: str) -> None:
    if key_id not in [each.id for each in registered_keys(db, user_id)]:
        raise NotFoundError("you have no Kimchi key of that id; see `onggi kimchi-key list`")
    revoke_key(db, key_id)
    audit.record(db, user_id, "kimchi-key.revoke", None, {"id": key_id})
