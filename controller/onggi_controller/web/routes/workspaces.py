"""Onggi's own workspace routes under /v1, for what Kimchi's protocol lacks."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query

from onggi_common.sandbox import SANDBOX_HOME
from onggi_controller.errors import AmbiguousError, ForbiddenError, NotFoundError
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.sandbox.activity import ask_both
from onggi_controller.sandbox.viewers import tell_viewers
from onggi_controller.services.blocked_hosts import still_blocked
from onggi_controller.services.context import Context
from onggi_controller.services.local_key import is_local
from onggi_controller.services.sessions.listing import list_sessions
from onggi_controller.services.workspaces import archive, create, hibernate, hibernate_all, wake
from onggi_controller.store import roles, tables, trash, workspaces
from onggi_controller.web.auth.access import (
    Caller,
    OwnedWorkspace,
    TheContext,
    TheController,
    UsedWorkspace,
    WatchedWorkspace,
    WorkspaceId,
)
from onggi_controller.web.routes import shares
from onggi_controller.web.routes.pagination import WorkspacePage
from onggi_schema.api.base import Empty
from onggi_schema.api.control import Me
from onggi_schema.api.native import (
    Name,
    NewWorkspace,
    Workspace,
    WorkspaceChange,
    Workspaces,
)

router = APIRouter(prefix="/v1", tags=["Onggi"])
router.include_router(shares.router)

Wait = Annotated[
    float, Query(ge=0, le=25, description="Seconds to wait for it to finish starting or stopping.")
]


@router.get("/me")
async def me(caller: Caller) -> Me:
    user = caller.user
    return Me(id=user.id, username=user.name, organization=user.organization.name)


@router.get("/workspaces")
async def list_workspaces(
    page: WorkspacePage,
    caller: Caller,
    context: TheContext,
    quick: Annotated[
        bool, Query(description="For polling: ask only a few workers, so sessions' states may lag.")
    ] = False,
) -> Workspaces:
    items, cursor = page
    described = await _describe_all(context, caller, items, quick=quick)
    return Workspaces(items=described, next_page_cursor=cursor)


@router.get("/workspaces:find")
async def find_workspace(
    ref: Annotated[Name, Query()], caller: Caller, context: TheContext
) -> Workspace:
    """The one workspace with this id, name, start of an id, or OWNER/NAME."""
    found = await context.store.read(workspaces.matching, caller.user_id, ref)
    if not found:
        raise NotFoundError(
            f"no workspace matches {ref}; `onggi remote-sessions` lists yours, "
            "and `onggi trash` those that were deleted"
        )
    if len(found) > 1:
        raise AmbiguousError(ref, {each.id: each.name for each in found})
    return await _describe(context, caller, found[0])


@router.put("/workspaces/{workspace_id}")
async def create_workspace(
    workspace_id: WorkspaceId, wanted: NewWorkspace, caller: Caller, context: TheContext
) -> Workspace:
    """The client chooses the id, so that it can repeat the request or clean up after it."""
    workspace = await create(context, workspace_id, caller.user, wanted, unique_name=True)
    return await _describe(context, caller, workspace)


@router.get("/workspaces/{workspace_id}")
async def get_workspace(
    workspace: WatchedWorkspace,
    caller: Caller,
    context: TheContext,
    wait: Wait = 0,
    now: Annotated[
        bool, Query(description="Ask the sandbox, so that `heldAwakeBy` is what is running now.")
    ] = False,
) -> Workspace:
    row = await context.reconciler.settled(workspace, wait)
    described = await _describe(context, caller, row)
    if now and row.status == "ready":
        report = await ask_both(context.runtime, row.sandbox_id)
        return described.model_copy(update={"held_awake_by": report.work})
    return described


@router.patch("/workspaces/{workspace_id}")
async def change_workspace(
    workspace: OwnedWorkspace, caller: Caller, change: WorkspaceChange, context: TheContext
) -> Workspace:
    values = change.model_dump(exclude_none=True)
    changed = await context.store.write(workspaces.change, workspace.id, **values)
    await tell_viewers(context.runtime, changed)
    return await _describe(context, caller, changed)


@router.post("/workspaces/{workspace_id}:wake")
async def wake_workspace(
    workspace: UsedWorkspace, caller: Caller, context: TheContext, wait: Wait = 0
) -> Workspace:
    ended = _ended(workspace)  # It may be ready by the time of the reply.
    woken = await _describe(context, caller, await wake(context, workspace, wait))
    return woken.model_copy(update={"ended_processes": ended})


@router.post("/workspaces/{workspace_id}:hibernate")
async def hibernate_workspace(
    workspace: OwnedWorkspace, caller: Caller, context: TheContext, wait: Wait = 0
) -> Workspace:
    await hibernate(context, workspace, "Hibernated by its owner.")
    return await _describe(context, caller, await context.reconciler.settled(workspace, wait))


@router.post("/workspaces/{workspace_id}:archive")
async def archive_workspace(
    workspace: OwnedWorkspace, caller: Caller, context: TheContext, wait: Wait = 0
) -> Workspace:
    """Hibernate it and replace its volume by a snapshot. Any use meanwhile cancels that."""
    await archive(context, workspace)
    return await _describe(context, caller, await context.reconciler.settled(workspace, wait))


@router.post("/workspaces/{workspace_id}:restore")
async def restore_workspace(
    workspace_id: WorkspaceId, caller: Caller, context: TheContext
) -> Workspace:
    """Take it out of the trash, asleep. Its name gets a number if it has since been taken."""
    workspace = await context.store.write(trash.restore, workspace_id, caller.user_id)
    return await _describe(context, caller, workspace)


@router.post("/controller:down")
async def go_down(caller: Caller, controller: TheController) -> Empty:
    """Hibernate every workspace, then stop."""
    if not (is_local(caller.user) and runtime_kind(controller.context.settings).on_this_machine):
        raise ForbiddenError("only `onggi down` on the controller's own machine can stop it")
    await hibernate_all(
        controller.context,
    )
    controller.stop()
    return Empty()


def _stop_message(row: tables.Workspace) -> str:
    """Why it last stopped. After a wake, only an unrequested restart is still worth showing."""
    asleep = row.desired != "running"
    return row.last_stop if asleep or row.last_stop.startswith("Restarted") else ""


def _ended(row: tables.Workspace) -> list[str]:
    return [] if row.observed == "ready" else row.processes


async def _describe(
    context: Context, caller: tables.ApiKey, workspace: tables.Workspace
) -> Workspace:
    if not (described := await _describe_all(context, caller, [workspace])):
        raise workspaces.missing()
    return described[0]


async def _describe_all(
    context: Context,
    caller: tables.ApiKey,
    rows: Sequence[tables.Workspace],
    *,
    quick: bool = False,
) -> list[Workspace]:
    """Leaves out workspaces that the caller has just lost. A watcher gets no template or hosts."""
    sessions = await list_sessions(context, rows, quick=quick)
    others = [row.id for row in rows if row.owner_id != caller.user_id]
    held = await context.store.read(roles.on, others) if others else {}
    held |= {(row.id, row.owner_id): "owner" for row in rows}
    return [
        Workspace.model_validate(
            {
                "id": row.id,
                "name": row.name,
                "owner": row.owner and row.owner.name,
                "role": role,
                "status": row.status,
                "message": row.message or _stop_message(row),
                "held_awake_by": row.held_awake_by,
                "last_stop": row.last_stop,
                "ended_processes": [] if role == "watcher" else _ended(row),
                "settled": row.settled,
                "directory": row.directory or SANDBOX_HOME,
                "spec": {} if role == "watcher" else row.spec,
                "agent_problem": row.agent_problem,
                "tags": row.tags,
                "created_at": row.created_at,
                "sessions": sessions.get(row.id, []),
                "blocked": [] if role == "watcher" else still_blocked(row, context.settings),
            }
        )
        for row in rows
        if (role := held.get((row.id, caller.user_id)))
    ]
