"""The control routes of Kimchi's protocol."""

from fastapi import APIRouter, Depends, Request
from pydantic import SecretStr

from onggi_common.home.paths import LOOPBACK_ENDING
from onggi_controller.errors import RefusedError
from onggi_controller.sandbox.viewers import tell_viewers
from onggi_controller.services import authors, upsert_credentials
from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import create, move_to_trash
from onggi_controller.settings import Settings
from onggi_controller.store import workspaces
from onggi_controller.store.tables import Workspace
from onggi_controller.web.auth.access import (
    Caller,
    TheContext,
    TheController,
    UsedWorkspace,
    WorkspaceId,
    check_organization,
    presented_key,
)
from onggi_controller.web.routes.pagination import OwnedPage
from onggi_schema.api.base import Empty
from onggi_schema.api.control import (
    KeyOwner,
    Token,
    TokenRequest,
    Upsert,
    UpsertOptions,
    WorkspaceRecord,
    WorkspaceRecords,
)
from onggi_schema.api.native import NewWorkspace
from onggi_schema.templates.template import Template

PREFIX = "/ai-optimizer/v1beta"
ORGANIZATION_PREFIX = PREFIX + "/organizations/{organization_id}"
# The stock client sends this when it does not know a workspace's name.
_FALLBACK_NAME = "kimchi"
_STATUSES = {
    "starting": "INITIALIZING",
    "ready": "ACTIVE",
    "hibernated": "SUSPENDED",
    "archived": "SUSPENDED",
    "failed": "FAILED",
    "deleting": "DELETING",
}

tokens = APIRouter(prefix=PREFIX, tags=["Control"])
organization = APIRouter(
    prefix=ORGANIZATION_PREFIX,
    tags=["Control"],
    dependencies=[Depends(check_organization)],
)


@tokens.post("/workspace-tokens:verifyKey")
async def verify_key(caller: Caller) -> KeyOwner:
    return KeyOwner(organization_id=caller.user.organization_id, user_id=caller.user_id)


@tokens.post("/workspace-tokens:exchange", response_model_exclude_none=True)
async def exchange_token(wanted: TokenRequest, caller: Caller, controller: TheController) -> Token:
    store = controller.context.store
    found, role = await store.read(
        workspaces.reached, wanted.workspace_id, caller.user_id, "watcher"
    )
    token = controller.signer.issue(wanted.workspace_id, caller.id, read_only=wanted.read_only)
    return authors.with_author_hints(token, found, caller.user, role)


@organization.get("/workspaces", response_model_exclude_none=True)
async def list_records(page: OwnedPage, request: Request, context: TheContext) -> WorkspaceRecords:
    """Lists only the caller's own, since the stock client sends credentials to all of them."""
    items, cursor = page
    records = [_record(each, request, context) for each in items]
    return WorkspaceRecords(items=records, next_page_cursor=cursor)


@organization.get("/workspaces/{workspace_id}", response_model_exclude_none=True)
async def get_record(
    workspace: UsedWorkspace, request: Request, context: TheContext
) -> WorkspaceRecord:
    return _record(workspace, request, context)


@organization.put("/workspaces/{workspace_id}", response_model_exclude_none=True)
async def upsert(
    workspace_id: WorkspaceId,
    body: Upsert,
    caller: Caller,
    request: Request,
    context: TheContext,
) -> WorkspaceRecord:
    """Create the workspace, or rename it. It wakes nothing, and a spec counts only at creation."""
    spec = Template(resources=body.resources) if body.resources else body.spec
    if workspace := await context.store.read(workspaces.claimed, workspace_id, caller.user_id):
        resources = spec and spec.to_spec().get("resources")
        if resources and resources != workspace.spec.get("resources"):
            raise RefusedError("a workspace's resources cannot change; create a new workspace")
        if body.description not in (None, "", _FALLBACK_NAME, workspace.name):
            workspace = await context.store.write(
                workspaces.change, workspace_id, name=body.description
            )
            await tell_viewers(context.runtime, workspace)
    else:
        package = context.settings.kimchi_package
        wanted = NewWorkspace(
            name=body.description or _FALLBACK_NAME,
            spec=spec,
            template_name=body.template_name,
            agent_dependencies=[package] if package else [],
        )
        workspace = await create(context, workspace_id, caller.user, wanted, unique_name=False)
        await context.store.write(workspaces.change, workspace_id, stock_client=True)
        context.reconciler.nudge(workspace.sandbox_id)
    options = body.options or UpsertOptions()
    kimchi_key = caller.registered_by and caller.kind == "key"
    if kimchi_key and not options.agent_api_key:  # the newest clients leave it out
        options = options.model_copy(update={"agent_api_key": SecretStr(presented_key(request))})
    await upsert_credentials.take(context, workspace, options)
    return _record(workspace, request, context)


@organization.post("/workspaces/{workspace_id}:resume")
async def resume(_workspace: UsedWorkspace) -> Empty:
    """Does nothing, since the stock client calls it for all that it lists. Real use wakes one."""
    return Empty()


@organization.delete("/workspaces/{workspace_id}")
async def delete_record(workspace_id: WorkspaceId, caller: Caller, context: TheContext) -> Empty:
    await move_to_trash(context, workspace_id, caller.user_id)
    return Empty()


def _uri(workspace: Workspace, request: Request, settings: Settings) -> str:
    """Each workspace needs its own host name, since the stock client's ssh passes only the host."""
    on_private_socket = request.scope["server"] is None or request.scope["server"][1] is None
    if on_private_socket and (port := request.url.port):
        # The request was relayed from the port of `onggi env`, which answers on every loopback
        # address.
        high, low = divmod(workspace.number % 2**16, 256)
        return f"ws://127.{high}.{low}{LOOPBACK_ENDING}:{port}/w/{workspace.id}"
    if settings.domain:
        return f"{workspace.id}.{settings.domain}"
    secure = request.url.is_secure or settings.behind_tls_proxy
    return f"{request.base_url.replace(scheme='wss' if secure else 'ws')}w/{workspace.id}"


def _record(workspace: Workspace, request: Request, context: Context) -> WorkspaceRecord:
    return WorkspaceRecord.model_validate(
        {
            "id": workspace.id,
            "create_time": workspace.created_at,
            "description": workspace.name,
            "status": _STATUSES[workspace.status],
            "uri": _uri(workspace, request, context.settings),
            "spec": workspace.spec or None,
            "resources": workspace.spec.get("resources"),
        }
    )
