"""The routes that share and transfer a workspace. Only its owner may call them."""

from typing import Annotated

from fastapi import APIRouter, Path

from onggi_controller.services import secrets
from onggi_controller.store import ownership, shares, tables
from onggi_controller.web.auth.access import Caller, OwnedWorkspace, TheContext, TheController
from onggi_schema.api.base import Empty
from onggi_schema.api.sharing import NewShare, Share, Shares, Transfer, Transferred, UserName

router = APIRouter(prefix="/workspaces")

Teammate = Annotated[UserName, Path(description="A user of the owner's organization.")]


@router.get("/{workspace_id}/shares")
async def list_shares(workspace: OwnedWorkspace, context: TheContext) -> Shares:
    rows = await context.store.read(shares.of, workspace.id)
    return Shares(items=[_describe(row) for row in rows])


@router.put("/{workspace_id}/shares/{user}")
async def share_workspace(
    workspace: OwnedWorkspace,
    user: Teammate,
    wanted: NewShare,
    caller: Caller,
    controller: TheController,
) -> Share:
    """A guest can act through the owner's credentials.

    A downgrade closes their writing connections.
    """
    store = controller.context.store
    row = await store.write(shares.put, workspace.id, caller.user_id, user, wanted.read_only)
    await controller.end_lapsed()
    return _describe(row)


@router.delete("/{workspace_id}/shares/{user}")
async def revoke_share(
    workspace: OwnedWorkspace, user: Teammate, caller: Caller, controller: TheController
) -> Empty:
    """Also ends the user's open connections. Programs that they started go on."""
    await controller.context.store.write(shares.revoke, workspace.id, caller.user_id, user)
    await controller.end_lapsed()
    return Empty()


@router.post("/{workspace_id}:transfer")
async def transfer_workspace(
    workspace: OwnedWorkspace, wanted: Transfer, caller: Caller, controller: TheController
) -> Transferred:
    """Returns once the caller's secrets have left it. The caller and all guests lose access."""
    context = controller.context
    workspace, touched = await context.store.write(
        ownership.transfer, workspace.id, caller.user_id, wanted.user
    )
    await controller.end_lapsed()
    await secrets.deliver(context, touched)
    return Transferred(id=workspace.id, name=workspace.name, owner=wanted.user)


def _describe(row: tables.Share) -> Share:
    return Share.model_validate(
        {"user": row.user.name, "read_only": row.read_only, "created_at": row.created_at}
    )
