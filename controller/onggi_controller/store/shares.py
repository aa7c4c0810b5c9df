"""An owner's shares, which stay within the organization. Each change is audited."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.store import audit, usage, workspaces
from onggi_controller.store.tables import RunAccount, Share, User, Workspace


def of(db: Transaction, workspace_id: str) -> Sequence[Share]:
    query = select(Share).filter_by(workspace_id=workspace_id)
    return db.scalars(query.order_by(Share.created_at)).all()


def teammate(db: Transaction, workspace: Workspace, name: str) -> User:
    """A user of another organization looks like one who does not exist."""
    assert workspace.owner
    named = select(User).filter_by(organization_id=workspace.owner.organization_id, name=name)
    if not (user := db.scalar(named)):
        raise NotFoundError(
            f"your organization has no user named {name}; they need a key or a first sign-in"
        )
    if user.id == workspace.owner_id:
        raise RefusedError("you own that workspace; name a teammate")
    return user


def put(db: Transaction, workspace_id: str, owner_id: str, name: str, read_only: bool) -> Share:
    user = teammate(db, workspaces.owned(db, workspace_id, owner_id), name)
    workspaces.kept(db, workspace_id)
    share = db.get(Share, (workspace_id, user.id)) or Share(workspace_id=workspace_id, user=user)
    if share.read_only != read_only:
        share.read_only = read_only
        db.add(share)
        audit.record(db, owner_id, "share.set", workspace_id, {"user": name, "role": share.role})
    return share


def revoke(db: Transaction, workspace_id: str, owner_id: str, name: str) -> None:
    user = teammate(db, workspace := workspaces.owned(db, workspace_id, owner_id), name)
    if not (share := db.get(Share, (workspace_id, user.id))):
        raise NotFoundError(f"that workspace is not shared with {name}")
    usage.keep_tags(db, workspace, RunAccount.user_id == user.id)
    db.delete(share)
    audit.record(db, owner_id, "share.revoke", workspace_id, {"user": name})
