"""The routes that delete workspaces and list the trash. `workspaces` has the one that restores."""

from typing import Annotated

from fastapi import APIRouter, Query

from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import move_to_trash, purge_now
from onggi_controller.store import trash
from onggi_controller.store.tables import Workspace
from onggi_controller.web.auth.access import Caller, TheContext, WorkspaceId
from onggi_schema.api.trash import Deletion, Trash, TrashedWorkspace, WorkspaceIds

router = APIRouter(prefix="/v1", tags=["Trash"])


@router.delete("/workspaces/{workspace_id}")
async def delete_workspace(
    workspace_id: WorkspaceId,
    caller: Caller,
    context: TheContext,
    purge: Annotated[
        bool, Query(description="Destroy it and its runs' logs now, also from the trash.")
    ] = False,
    only_unused: Annotated[
        bool, Query(alias="onlyUnused", description="Purge it, unless anything has run in it.")
    ] = False,
    disposable: Annotated[
        bool, Query(description="For a program that has saved its work: the trash holds fewer.")
    ] = False,
) -> Deletion:
    """Stop it and move it to the trash. It loses its secrets and shares."""
    if purge or only_unused:
        await purge_now(context, workspace_id, caller.user_id, only_unused=only_unused)
        return Deletion(trashed=None)
    kept = await move_to_trash(context, workspace_id, caller.user_id, disposable=disposable)
    return Deletion(trashed=kept and _describe(context, kept))


@router.get("/trash")
async def list_trash(caller: Caller, context: TheContext) -> Trash:
    rows = await context.store.read(trash.listed, caller.user_id)
    items = [_describe(context, each) for each in rows]
    days = 0 if context.runtime.lacks_disk() else context.settings.trash_days
    return Trash(items=items, days=days)


@router.post("/trash:findPurged")
async def find_purged(asked: WorkspaceIds, caller: Caller, context: TheContext) -> WorkspaceIds:
    """Returns those of the ids that are purged, so that a client can drop its records of them."""
    return WorkspaceIds(ids=await context.store.read(trash.purged, asked.ids, caller.user_id))


def _describe(context: Context, row: Workspace) -> TrashedWorkspace:
    times = {"deleted_at": row.deleted_at, "purge_at": context.trash_purger.purge_time(row)}
    return TrashedWorkspace.model_validate({"id": row.id, "name": row.name} | times)
