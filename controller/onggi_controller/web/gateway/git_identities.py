"""The protocol's git identity routes. A host's identity says which secret git logs in with."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator

from onggi_controller.errors import NotFoundError
from onggi_controller.services import channels, secrets
from onggi_controller.store import git_logins
from onggi_controller.web.auth.access import GuestVisit, OwnedByToken, TheContext
from onggi_controller.web.gateway import PREFIX
from onggi_schema.api.base import Empty
from onggi_schema.api.secrets import secret_host
from onggi_schema.api.sessions import GitAuthorRequest, HostIdentity, HostLogin

router = APIRouter(prefix=PREFIX + "/api/gitidentity", tags=["Workspace"])

Host = Annotated[str, Path(pattern=r"^[A-Za-z0-9._:-]{1,260}$"), AfterValidator(secret_host)]


@router.put("")
async def set_author(body: GitAuthorRequest, visit: GuestVisit, context: TheContext) -> Empty:
    """Names the author of the caller's own commits."""
    # A guest has a separate operation. A sandbox without guests refuses it as unsupported, instead
    # of putting the name on everyone's commits.
    operation = "guest_identity" if visit.guest else "git_identity"
    arguments = body.user.model_dump() | {"guest": visit.guest}
    await channels.call(context, visit.workspace, "worker", operation, arguments)
    return Empty()


@router.get("")
async def all_identities(workspace: OwnedByToken) -> list[HostIdentity]:
    return [HostIdentity(host=host, **login) for host, login in workspace.git_logins.items()]


@router.get("/{host}")
async def one_identity(host: Host, workspace: OwnedByToken) -> HostIdentity:
    if host not in workspace.git_logins:
        raise NotFoundError(f"there is no identity for {host}")
    return HostIdentity(host=host, **workspace.git_logins[host])


@router.post("/{host}", status_code=201)
async def add_identity(
    host: Host, login: HostLogin, workspace: OwnedByToken, context: TheContext
) -> HostIdentity:
    fields = login.model_dump()
    touched = await context.store.write(git_logins.put, workspace.id, host, fields, replace=False)
    await secrets.deliver(context, touched)
    return HostIdentity(host=host, **fields)


@router.put("/{host}")
async def replace_identity(
    host: Host, login: HostLogin, workspace: OwnedByToken, context: TheContext
) -> HostIdentity:
    fields = login.model_dump()
    touched = await context.store.write(git_logins.put, workspace.id, host, fields, replace=True)
    await secrets.deliver(context, touched)
    return HostIdentity(host=host, **fields)


@router.delete("/{host}")
async def delete_identity(host: Host, workspace: OwnedByToken, context: TheContext) -> Empty:
    touched = await context.store.write(git_logins.put, workspace.id, host, None, replace=True)
    await secrets.deliver(context, touched)
    return Empty()
