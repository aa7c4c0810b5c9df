"""The protocol's secret routes. A value goes to the broker, and never to the worker."""

from typing import Annotated

from fastapi import APIRouter, Path

from onggi_controller.services.secrets import discard_secret, save_secret
from onggi_controller.store import secrets
from onggi_controller.web.auth.access import OwnedByToken, TheContext
from onggi_controller.web.gateway import PREFIX
from onggi_schema.api.base import Empty
from onggi_schema.api.secrets import NewSecret, SecretName
from onggi_schema.api.sessions import SecretRequest

router = APIRouter(prefix=PREFIX + "/api/secrets", tags=["Workspace"])


@router.put("")
async def put_secret(body: SecretRequest, workspace: OwnedByToken, context: TheContext) -> Empty:
    """A new secret goes to no host until a git identity names it. An old one keeps its hosts."""
    wanted = NewSecret(value=body.value, hosts=[], in_environment=body.inject_into_env)
    for row in await context.store.read(secrets.in_workspace, workspace):
        if row.name == body.name and row.workspace_id:
            wanted.hosts, wanted.kind, wanted.user = row.hosts, row.kind, row.git_user
            wanted.in_environment |= row.in_environment
    assert workspace.owner_id
    await save_secret(context, workspace.owner_id, workspace.id, body.name, wanted)
    return Empty()


@router.delete("/{name}")
async def remove_secret(
    name: Annotated[SecretName, Path()], workspace: OwnedByToken, context: TheContext
) -> Empty:
    assert workspace.owner_id
    await discard_secret(context, workspace.owner_id, workspace.id, name)
    return Empty()
