"""The routes for a workspace's egress rules and log. Only its owner's API key changes a grant."""

from typing import Annotated

from fastapi import APIRouter, Query

from onggi_controller.sandbox import egress_collector, fence
from onggi_controller.sandbox.credentials import gather_credentials
from onggi_controller.services import egress
from onggi_controller.services.sessions import startup
from onggi_controller.store import egress_log, secrets
from onggi_controller.web.auth.access import Caller, OwnedWorkspace, TheContext, UsedWorkspace
from onggi_schema.api.base import Empty
from onggi_schema.api.egress import Destination, EgressInForce, Entry, Grant
from onggi_schema.api.native import EgressLog

router = APIRouter(prefix="/v1/workspaces/{workspace_id}/egress", tags=["Onggi"])


@router.get("")
async def egress_in_force(workspace: UsedWorkspace, context: TheContext) -> EgressInForce:
    settings = context.settings
    source, policy = fence.chosen_policy(workspace, settings)
    its_secrets = await context.store.read(secrets.in_workspace, workspace)
    credentials = gather_credentials(workspace, its_secrets, context.vault)
    hosts = credentials.added_to({"gitHosts": workspace.git_hosts})
    parts = (
        ("deny", source, policy["denied"]),
        ("allow", source, policy["allowed"]),
        ("allow" if settings.egress_grants else "ignored", "grant", workspace.grants),
        ("allow", "git-host", hosts["gitHosts"]),
        ("allow", "model-host", hosts["modelHosts"]),
        ("internal", "operator", settings.egress_internal),
    )
    rules = [
        {"entry": entry, "effect": effect, "source": origin}
        for effect, origin, entries in parts
        for entry in entries
    ]
    about = {"source": source, "grants_enabled": settings.egress_grants, "rules": rules}
    return EgressInForce.model_validate(about | {"deny_by_default": policy["denyByDefault"]})


@router.post("/grants")
async def add_grant(
    workspace: OwnedWorkspace, wanted: Destination, caller: Caller, context: TheContext
) -> Grant:
    """Returns once it is in force. A connection that was waiting for it goes on."""
    warning = await egress.allow(context, workspace, caller.user_id, wanted.entry)
    if not warning:
        await startup.after_grant(context, workspace)
    return Grant(entry=wanted.entry, warning=warning)


@router.delete("/grants")
async def remove_grant(
    workspace: OwnedWorkspace,
    entry: Annotated[Entry, Query()],
    caller: Caller,
    context: TheContext,
) -> Empty:
    """Returns once the connections that only this grant admitted are cut."""
    await egress.revoke(context, workspace, caller.user_id, entry)
    return Empty()


@router.post("/refusals")
async def refuse_question(
    workspace: OwnedWorkspace, refused: Destination, caller: Caller, context: TheContext
) -> Empty:
    """Answers no to an open question."""
    await egress.decline(context, workspace, caller.user_id, refused.entry)
    return Empty()


@router.get("/log")
async def read_log(
    workspace: UsedWorkspace,
    context: TheContext,
    limit: Annotated[int, Query(ge=1, le=egress_log.MAX_ENTRIES)] = 1000,
    after: Annotated[int, Query(ge=0, lt=2**63, description="An earlier reply's `cursor`.")] = 0,
) -> EgressLog:
    """The newest decisions, oldest first. It wakes no workspace."""
    store = context.store
    if workspace.status in ("starting", "ready"):
        await egress_collector.collect(store, context.runtime, workspace.id, workspace.sandbox_id)
    rows = await store.read(egress_log.newest, workspace.id, limit, after)
    page = {"entries": [row.entry for row in rows], "cursor": rows[-1].number if rows else after}
    return EgressLog.model_validate(page)
