"""A workspace's git identities: for each host, a user's name and which secret is the password."""

from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError
from onggi_controller.store import audit, secrets, workspaces
from onggi_controller.store.tables import Workspace

# The secret that holds the protocol's `options.gitToken`, which comes with no host.
HOSTLESS_TOKEN = "git-token"


def put(
    db: Transaction, workspace_id: str, host: str, login: dict[str, str] | None, *, replace: bool
) -> list[Workspace]:
    """Sets the identity, or removes it for None. Returns the workspace if it must be updated."""
    workspace = workspaces.get(db, workspace_id)
    others = {name: each for name, each in workspace.git_logins.items() if name != host}
    if host in workspace.git_logins and not replace:
        raise ConflictError("that host already has an identity; PUT replaces it")
    if workspace.git_logins.get(host) == login:
        return []
    if len(others) >= (most := workspaces.MAX_GIT_HOSTS):
        raise ConflictError(f"a workspace can have identities for at most {most} hosts")
    for row in secrets.in_workspace(db, workspace) if login else ():
        named = login and row.workspace_id and row.name == login["secret_ref"]
        if named and row.kind != "model" and row.hosts and host not in row.hosts:
            raise ConflictError(
                f"secret {row.name} is not for {host}; add that host with `onggi secret set`"
            )
    workspace.git_logins = others | ({host: login} if login else {})
    assert workspace.owner_id
    action = "git-identity.set" if login else "git-identity.delete"
    audit.record(db, workspace.owner_id, action, workspace_id, {"host": host} | (login or {}))
    return secrets.touch(db, [workspace_id])


def bind_hostless_token(db: Transaction, workspace_id: str, host: str) -> bool:
    """Binds the token to the workspace's first git host only. It was not meant for later ones."""
    workspace = workspaces.get(db, workspace_id)
    held = secrets.in_workspace(db, workspace)
    if workspace.git_hosts or workspace.git_logins or any(row.kind == "git" for row in held):
        return False
    if not any(row.name == HOSTLESS_TOKEN and row.workspace_id for row in held):
        return False
    put(db, workspace_id, host, {"user": "oauth2", "secret_ref": HOSTLESS_TOKEN}, replace=False)
    return True
