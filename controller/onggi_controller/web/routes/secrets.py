"""The routes under /v1/secrets. They take the API key, and none gives a value back."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from onggi_controller.crypto.vault import UnreadableError, Vault
from onggi_controller.services.secrets import deliver, discard_secret, save_secret
from onggi_controller.store import secrets, tables
from onggi_controller.web.auth.access import Caller, TheContext, WorkspaceId
from onggi_schema.api.base import WORKSPACE_ID_PATTERN, Empty
from onggi_schema.api.secrets import NewSecret, Secret, SecretName, SecretPermission, Secrets

router = APIRouter(prefix="/v1/secrets", tags=["Onggi"])

Name = Annotated[SecretName, Path()]
Scope = Annotated[
    str | None,
    Query(pattern=WORKSPACE_ID_PATTERN, description="A workspace's id. Without it: user-wide."),
]


@router.get("")
async def list_secrets(caller: Caller, context: TheContext) -> Secrets:
    rows = await context.store.read(secrets.of_user, caller.user_id)
    return Secrets(items=[_describe(context.vault, row) for row in rows])


@router.put("/{name}")
async def set_secret(
    name: Name, wanted: NewSecret, caller: Caller, context: TheContext, workspace: Scope = None
) -> Secret:
    """Returns once running workspaces have it.

    Adding a host to a user-wide secret withdraws it from every workspace, until it is allowed there
    again.
    """
    row = await save_secret(context, caller.user_id, workspace, name, wanted)
    return _describe(context.vault, row)


@router.delete("/{name}")
async def delete_secret(
    name: Name, caller: Caller, context: TheContext, workspace: Scope = None
) -> Empty:
    await discard_secret(context, caller.user_id, workspace, name)
    return Empty()


@router.put("/{name}/workspaces/{workspace_id}")
async def allow_secret(
    name: Name,
    workspace_id: WorkspaceId,
    permission: SecretPermission,
    caller: Caller,
    context: TheContext,
) -> Empty:
    """Let a workspace use a user-wide secret."""
    store = context.store
    touched = await store.write(secrets.allow, caller.user_id, workspace_id, name, permission.hosts)
    await deliver(context, touched)
    return Empty()


@router.delete("/{name}/workspaces/{workspace_id}")
async def withhold_secret(
    name: Name, workspace_id: WorkspaceId, caller: Caller, context: TheContext
) -> Empty:
    touched = await context.store.write(secrets.withhold, caller.user_id, workspace_id, name)
    await deliver(context, touched)
    return Empty()


def _describe(vault: Vault, row: tables.Secret) -> Secret:
    problem = ""
    try:
        vault.open(row)
    except UnreadableError as error:
        problem = str(error)
    return Secret.model_validate(
        {
            "name": row.name,
            "hosts": row.hosts,
            "kind": row.kind,
            "user": row.git_user,
            "in_environment": row.in_environment,
            "placeholder": row.placeholder,
            "workspace": row.workspace_id,
            "allowed_in": sorted(permission.workspace_id for permission in row.permissions),
            "updated_at": row.updated_at,
            "problem": problem,
        }
    )
