"""One-time sign-in codes, the expiring keys that they are traded for, and OIDC users."""

import hmac
import secrets
import time
import uuid

from sqlalchemy import delete, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import TooManyError
from onggi_controller.store import accounts, audit, organizations
from onggi_controller.store.accounts import digest_of
from onggi_controller.store.tables import ApiKey, Identity, SignInCode, User

LINK_SECONDS = 120
PASTE_SECONDS = 300
SESSION_SECONDS = 12 * 3600
MAX_CODES = 20
MAX_SESSIONS = 50


def new_code(db: Transaction, user_id: str, key_id: str | None, challenge: str = "") -> str:
    now = time.time()
    db.execute(delete(SignInCode).where(SignInCode.expires_at <= now))
    if len(db.scalars(select(SignInCode.digest).filter_by(user_id=user_id)).all()) >= MAX_CODES:
        raise TooManyError(f"you have {MAX_CODES} unused links; use one, or wait", LINK_SECONDS)
    code = secrets.token_urlsafe(32)
    expires_at = now + (PASTE_SECONDS if challenge else LINK_SECONDS)
    row = SignInCode(digest=digest_of(code), user_id=user_id, key_id=key_id, challenge=challenge)
    row.expires_at = expires_at
    db.add(row)
    return code


def live_code(db: Transaction, code: str) -> SignInCode | None:
    row = db.get(SignInCode, digest_of(code))
    return row if row and row.expires_at > time.time() else None


def session_by_code(db: Transaction, code: str, session_key: str) -> ApiKey | None:
    if not (row := _spend(db, code, "")):
        return None
    if row.key_id:
        return session_by_key(db, row.key_id, session_key, "link")
    return _open_session(db, row.user_id, None, session_key, "oidc")


def session_by_key(db: Transaction, key_id: str, session_key: str, way: str) -> ApiKey | None:
    parent = accounts.live_key_by_id(db, key_id)
    if not parent or parent.kind == "console":
        return None
    return _open_session(db, parent.user_id, parent, session_key, way)


def sign_out(db: Transaction, session: ApiKey) -> None:
    accounts.revoke_key(db, session.id)
    audit.record(db, session.user_id, "console.sign-out", None, {"id": session.id})


def key_by_code(db: Transaction, code: str, challenge: str, seconds: float) -> str | None:
    """A key for the terminal that began the sign-in."""
    if not (row := _spend(db, code, challenge)):
        return None
    user = db.get_one(User, row.user_id)
    key, record = accounts.create_key(db, user.name, user.organization.name)
    record.kind, record.expires_at = "oidc", time.time() + seconds
    audit.record(db, user.id, "oidc.login", None, {"id": record.id})
    return key


def admit(db: Transaction, issuer: str, subject: str, name: str, organization_name: str) -> str:
    """Returns the id of the subject's user. A new subject never takes over an existing user."""
    if known := db.get(Identity, (issuer, subject)):
        return known.user_id
    organization = organizations.ensure(db, organization_name)
    free, number = name, 1
    while db.scalar(select(User.id).filter_by(organization_id=organization.id, name=free)):
        number += 1
        free = f"{name}-{number}"
    db.add(user := User(id=str(uuid.uuid4()), name=free, organization=organization))
    db.flush()
    db.add(Identity(issuer=issuer, subject=subject, user_id=user.id))
    audit.record(db, user.id, "oidc.join", None, {"issuer": issuer, "subject": subject})
    return user.id


def revoke_identity(db: Transaction, issuer: str, subject: str) -> None:
    """A user who is no longer allowed also loses what earlier sign-ins gave them."""
    if not (known := db.get(Identity, (issuer, subject))):
        return
    db.execute(delete(SignInCode).filter_by(user_id=known.user_id, key_id=None))
    theirs = select(ApiKey.id).filter_by(user_id=known.user_id, registered_by=None, revoked_at=None)
    for key_id in db.scalars(theirs.where(ApiKey.kind.in_(("oidc", "console")))).all():
        accounts.revoke_key(db, key_id)
    audit.record(db, known.user_id, "oidc.refuse", None, {"issuer": issuer, "subject": subject})


def _spend(db: Transaction, code: str, challenge: str) -> SignInCode | None:
    """Uses up a code. Writes are serialised across replicas, so only one caller finds the row."""
    if not (row := live_code(db, code)):
        return None
    db.delete(row)
    return row if hmac.compare_digest(row.challenge, challenge) else None


def _open_session(
    db: Transaction, user_id: str, parent: ApiKey | None, session_key: str, way: str
) -> ApiKey:
    sessions = select(ApiKey).filter_by(user_id=user_id, kind="console")
    for oldest in db.scalars(sessions.order_by(ApiKey.created_at.desc()).offset(MAX_SESSIONS - 1)):
        db.delete(oldest)
    expires_at = time.time() + SESSION_SECONDS
    session = ApiKey(
        id=secrets.token_hex(6),
        user=db.get_one(User, user_id),
        digest=digest_of(session_key),
        kind="console",
        registered_by=parent.id if parent else None,
        expires_at=min(expires_at, (parent and parent.expires_at) or expires_at),
    )
    db.add(session)
    details = {"id": session.id, "by": way, "key": session.registered_by}
    audit.record(db, user_id, "console.sign-in", None, details)
    return session
