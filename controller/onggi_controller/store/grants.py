"""Grants: what an owner allows on top of a workspace's template. Each change is audited."""

from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, NotFoundError
from onggi_controller.store import audit, workspaces
from onggi_controller.store.tables import Workspace

MAX_GRANTS = 500


def add(db: Transaction, workspace_id: str, user_id: str, entry: str) -> Workspace:
    workspace = workspaces.owned(db, workspace_id, user_id)
    if entry not in workspace.grants:
        if len(workspace.grants) >= MAX_GRANTS:
            raise ConflictError(
                f"a workspace can have at most {MAX_GRANTS} grants; "
                "take some back with `onggi egress revoke`"
            )
        workspace.grants = [*workspace.grants, entry]
        workspace.generation += 1
        audit.record(db, user_id, "egress.allow", workspace_id, {"entry": entry})
    return workspace


def remove(db: Transaction, workspace_id: str, user_id: str, entry: str) -> Workspace:
    workspace = workspaces.owned(db, workspace_id, user_id)
    if entry not in workspace.grants:
        raise NotFoundError(f"{entry} is not one of its grants; `onggi egress` lists them")
    workspace.grants = [each for each in workspace.grants if each != entry]
    workspace.generation += 1
    audit.record(db, user_id, "egress.revoke", workspace_id, {"entry": entry})
    return workspace
