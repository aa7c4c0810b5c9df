"""Secrets: a workspace's own, and user-wide ones, which a workspace has only with permission.

Each change returns the workspaces that it affects, with their generation raised for the reconciler.
"""

import time
import uuid
from collections.abc import Callable, Sequence

import sqlalchemy
from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, NotFoundError
from onggi_controller.store import audit, workspaces
from onggi_controller.store.tables import Secret, SecretPermission, Workspace
from onggi_schema.api.secrets import NewSecret

# The limit applies to a user and to each workspace. Both together fit in one call to a sidekick.
MAX_SECRETS = 64


def of_user(db: Transaction, owner_id: str) -> Sequence[Secret]:
    query = select(Secret).filter_by(owner_id=owner_id).order_by(Secret.name, Secret.id)
    return db.scalars(query).all()


def in_workspace(db: Transaction, workspace: Workspace) -> list[Secret]:
    """The secrets that a workspace may use. Its own hide user-wide ones of the same name."""
    allowed = (
        select(Secret).join(SecretPermission).where(SecretPermission.workspace_id == workspace.id)
    )
    own = select(Secret).filter_by(workspace_id=workspace.id)
    by_name = {
        row.name: row
        for query in (allowed, own)
        for row in db.scalars(query.where(Secret.owner_id == workspace.owner_id))
    }
    return [by_name[name] for name in sorted(by_name)]


def put(
    db: Transaction,
    owner_id: str,
    workspace_id: str | None,
    name: str,
    wanted: NewSecret,
    seal: Callable[[Secret, str], str],
) -> tuple[Secret, list[Workspace]]:
    scope = _scope(db, owner_id, workspace_id)
    if not (row := scope.get(name)):
        if len(scope) >= MAX_SECRETS:
            raise ConflictError(f"there are {MAX_SECRETS} secrets here already; delete one first")
        row = Secret(id=str(uuid.uuid4()), owner_id=owner_id, workspace_id=workspace_id, name=name)
        row.hosts, row.permissions = [], []
    touched = touch(db, _holders(row))
    if wanted.kind != row.kind or not set(wanted.hosts) <= set(row.hosts):
        row.permissions.clear()  # The owner gave these for another kind, or for fewer hosts.
    row.hosts, row.kind, row.git_user = wanted.hosts, wanted.kind, wanted.user
    row.in_environment, row.updated_at = wanted.in_environment, time.time()
    row.sealed = seal(row, wanted.value.get_secret_value())
    db.add(row)
    details = {"name": name, "hosts": row.hosts, "kind": row.kind}
    audit.record(db, owner_id, "secret.set", workspace_id, details)
    return row, touched


def delete(db: Transaction, owner_id: str, workspace_id: str | None, name: str) -> list[Workspace]:
    row = _get(db, owner_id, workspace_id, name)
    touched = touch(db, _holders(row))
    db.delete(row)
    audit.record(db, owner_id, "secret.delete", workspace_id, {"name": name})
    return touched


def allow(
    db: Transaction, owner_id: str, workspace_id: str, name: str, hosts: list[str]
) -> list[Workspace]:
    _check_workspace(db, owner_id, workspace_id)
    row = _get(db, owner_id, None, name)
    if hosts != row.hosts:
        raise ConflictError(f"the hosts of secret {name} have changed; try again")
    if workspace_id not in _holders(row):
        row.permissions.append(SecretPermission(workspace_id=workspace_id))
        audit.record(db, owner_id, "secret.allow", workspace_id, {"name": name, "hosts": hosts})
    return touch(db, [workspace_id])


def withhold(db: Transaction, owner_id: str, workspace_id: str, name: str) -> list[Workspace]:
    _check_workspace(db, owner_id, workspace_id)
    row = _get(db, owner_id, None, name)
    if workspace_id in _holders(row):
        row.permissions = [each for each in row.permissions if each.workspace_id != workspace_id]
        audit.record(db, owner_id, "secret.withhold", workspace_id, {"name": name})
    return touch(db, [workspace_id])


def take_all(db: Transaction, workspace: Workspace) -> list[str]:
    """Removes all of the workspace's credentials. Returns their names, for the audit log."""
    names = [row.name for row in in_workspace(db, workspace)]
    for table in (SecretPermission, Secret):
        db.execute(sqlalchemy.delete(table).filter_by(workspace_id=workspace.id))
    # A remaining identity could send a later git token to a host that it was not meant for.
    workspace.git_logins = {}
    return names


def _check_workspace(db: Transaction, owner_id: str, workspace_id: str) -> None:
    if workspaces.owned(db, workspace_id, owner_id).desired == "deleted":
        raise NotFoundError("that workspace is being deleted")


def _scope(db: Transaction, owner_id: str, workspace_id: str | None) -> dict[str, Secret]:
    if workspace_id:
        _check_workspace(db, owner_id, workspace_id)
    query = select(Secret).filter_by(owner_id=owner_id, workspace_id=workspace_id)
    return {row.name: row for row in db.scalars(query)}


def _get(db: Transaction, owner_id: str, workspace_id: str | None, name: str) -> Secret:
    if not (row := _scope(db, owner_id, workspace_id).get(name)):
        whose = "that workspace has no" if workspace_id else "you have no user-wide"
        raise NotFoundError(f"{whose} secret {name}; `onggi secret list` shows yours")
    return row


def _holders(row: Secret) -> list[str]:
    return (
        [row.workspace_id] if row.workspace_id else [each.workspace_id for each in row.permissions]
    )


def touch(db: Transaction, workspace_ids: list[str]) -> list[Workspace]:
    """Marks the awake workspaces for an update. A sleeping one is configured when it wakes."""
    awake = Workspace.observed.in_(["starting", "ready"])
    touched = list(db.scalars(select(Workspace).where(Workspace.id.in_(workspace_ids), awake)))
    for workspace in touched:
        workspace.generation += 1
    return touched
