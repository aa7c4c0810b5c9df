"""A user's role in a workspace: watcher, guest or owner. Each includes the one before it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ForbiddenError
from onggi_controller.store import accounts
from onggi_controller.store.tables import ApiKey, Share, Workspace
from onggi_schema.api.sharing import Role

_ORDER = (None, "watcher", "guest", "owner")


class Claim(NamedTuple):
    """The key and the role that an open connection depends on."""

    key_id: str
    user_id: str
    workspace_id: str | None = None
    role: Role = "owner"


def covers(role: Role | None, needed: Role) -> bool:
    return _ORDER.index(role) >= _ORDER.index(needed)


def require(role: Role, needed: Role) -> None:
    if covers(role, needed):
        return
    if needed == "owner":
        raise ForbiddenError("only the workspace's owner can do that")
    raise ForbiddenError("you may only watch this workspace; its owner can share it for use")


def of(db: Transaction, workspace: Workspace, user_id: str) -> Role | None:
    if workspace.owner_id == user_id:
        return "owner"
    share = db.get(Share, (workspace.id, user_id))
    return share.role if share else None


def shared_with(user_id: str) -> ColumnElement[bool]:
    return Workspace.id.in_(select(Share.workspace_id).filter_by(user_id=user_id))


def is_shared(db: Transaction, workspace_id: str) -> bool:
    its_users = select(Share.user_id).filter_by(workspace_id=workspace_id)
    return db.scalar(its_users.limit(1)) is not None


def on(db: Transaction, workspace_ids: Collection[str]) -> dict[tuple[str, str | None], Role]:
    """Every role in these workspaces, by workspace id and user id."""
    owners = select(Workspace.id, Workspace.owner_id).where(Workspace.id.in_(workspace_ids))
    held: dict[tuple[str, str | None], Role] = dict.fromkeys(db.execute(owners), "owner")
    for share in db.scalars(select(Share).where(Share.workspace_id.in_(workspace_ids))):
        held[share.workspace_id, share.user_id] = share.role
    return held


def lapsed(db: Transaction, claims: Collection[Claim]) -> dict[Claim, str]:
    """Returns the claims that no longer hold, with reasons. It always takes three queries."""
    keys = accounts.LIVE_KEYS.where(ApiKey.id.in_({each.key_id for each in claims}))
    live = set(db.scalars(keys.with_only_columns(ApiKey.id)))
    held = on(db, {each.workspace_id for each in claims if each.workspace_id})
    reasons = {}
    for each in claims:
        if each.key_id not in live:
            reasons[each] = "your key was revoked, or your sign-in has ended"
        elif each.workspace_id:
            role = held.get((each.workspace_id, each.user_id))
            if not covers(role, each.role):
                now = "may now only watch" if role == "watcher" else "no longer have access to"
                reasons[each] = f"you {now} this workspace"
    return reasons
