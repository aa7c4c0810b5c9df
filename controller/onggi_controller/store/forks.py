"""Creates forks. A fork is a new workspace that is restored from a snapshot of its own.

Grants and secrets never travel in a snapshot. They are copied from the source workspace as it is
now, so a fork gets nothing that was taken back since, and nothing if the source is gone or has
changed hands. Shares are never copied.
"""

import time
import uuid
from dataclasses import asdict
from typing import Any

from sqlalchemy.orm import Session as Transaction

from onggi_controller.crypto.vault import UnreadableError, Vault
from onggi_controller.errors import RefusedError
from onggi_controller.runtimes.sizes import shape_of
from onggi_controller.store import audit, secrets, snapshots, workspaces
from onggi_controller.store.snapshot_contents import Contents
from onggi_controller.store.tables import (
    Secret,
    SecretPermission,
    Session,
    Snapshot,
    User,
    Workspace,
)
from onggi_schema.api.native import NewWorkspace


def create(
    db: Transaction,
    workspace_id: str,
    owner_id: str,
    wanted: NewWorkspace,
    defaults: dict[str, Any],
    vault: Vault,
) -> Workspace:
    if existing := workspaces.claimed(db, workspace_id, owner_id):
        return existing
    seed = _seed(db, workspace_id, owner_id, wanted)
    contents = Contents.model_validate(seed.contents)
    spec = contents.template
    fork = Workspace(
        id=workspace_id,
        name=wanted.name,
        directory=contents.directory,
        spec=spec,
        tags=wanted.tags,
        used=bool(contents.sessions),
        install_phase="done",  # a fork has files, so its install window never opens
        restore_from=seed.id,
        **asdict(shape_of(spec, db.get_one(User, owner_id).organization.defaults, defaults)),
    )
    source = workspaces.find(db, seed.source_id or "")
    if source and source.status != "deleting":
        fork.disk_bytes = max(fork.disk_bytes, source.disk_bytes)  # the default may have shrunk
    workspaces.create(db, owner_id, fork, unique_name=True)
    db.add(seed)
    db.flush()
    for tab in contents.sessions:
        values = tab.model_dump(mode="json") | {"finished_at": tab.finished_at or time.time()}
        db.add(Session(workspace_id=fork.id, **values))
    fork.model_hosts = sorted({h for tab in contents.sessions for h in tab.request.model_hosts})
    details = {"snapshot": wanted.from_snapshot, "workspace": seed.source_id}
    if source and source.status != "deleting" and source.owner_id == owner_id:
        details |= _inherit(db, fork, source, vault)
    audit.record(db, owner_id, "workspace.fork", fork.id, details)
    return fork


def retry(db: Transaction, workspace_id: str) -> None:
    """If a fork's source could not be packed, have that tried again."""
    seed = db.get(Snapshot, workspaces.get(db, workspace_id).restore_from)
    if seed and seed.status == "failed":
        source = workspaces.find(db, seed.source_id or "")
        if source and source.status != "deleting" and source.owner_id == seed.owner_id:
            snapshots.set_source(db, seed, source)


def _seed(db: Transaction, workspace_id: str, owner_id: str, wanted: NewWorkspace) -> Snapshot:
    if wanted.from_snapshot and wanted.from_workspace:
        raise RefusedError("give fromSnapshot or fromWorkspace, not both")
    if wanted.spec or wanted.template_name or wanted.directory or wanted.agent_dependencies:
        raise RefusedError("a fork has its source's template, directory and dependencies")
    seed = snapshots.held_for(workspace_id, owner_id)
    if wanted.from_workspace:
        snapshots.set_source(db, seed, workspaces.owned(db, wanted.from_workspace, owner_id))
    else:
        stored = snapshots.whole(db, wanted.from_snapshot or "", owner_id)
        snapshots.share(seed, stored)
        seed.source_id, seed.contents = stored.source_id, stored.contents
    return seed


def _inherit(db: Transaction, fork: Workspace, source: Workspace, vault: Vault) -> dict[str, Any]:
    """Copies grants and secrets within one user's workspaces. Returns them for the audit log."""
    fork.grants, fork.git_hosts, fork.git_logins = (
        source.grants,
        source.git_hosts,
        source.git_logins,
    )
    fork.stock_client, fork.agent_problem = source.stock_client, source.agent_problem
    names = []
    for row in secrets.in_workspace(db, source):
        if row.workspace_id:
            kept = ("owner_id", "name", "hosts", "kind", "git_user", "in_environment", "updated_at")
            values = {name: getattr(row, name) for name in kept}
            copy = Secret(id=str(uuid.uuid4()), workspace_id=fork.id, **values)
            try:
                copy.sealed = vault.seal(copy, vault.open(row))
            except UnreadableError:
                continue  # The original workspace cannot use this secret either, and says so.
            db.add(copy)
        else:
            row.permissions.append(SecretPermission(workspace_id=fork.id))
        names.append(row.name)
    return {"grants": fork.grants, "secrets": names}
