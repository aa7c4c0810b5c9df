"""The routes for a template's `install`, `services` and `setup`. Both wake the workspace."""

from typing import Annotated

from fastapi import APIRouter, Query

from onggi_controller.services.sessions import startup
from onggi_controller.web.auth.access import TheContext, UsedWorkspace
from onggi_schema.api.base import Empty
from onggi_schema.api.startup import Startup, StartupRequest

router = APIRouter(prefix="/v1/workspaces/{workspace_id}/startup", tags=["Onggi"])


@router.post("")
async def start_up(workspace: UsedWorkspace, wanted: StartupRequest, context: TheContext) -> Empty:
    """Begins it, if `cwd` is given. Once begun, this tries again what has failed or stopped."""
    await startup.start_up(context, workspace, wanted)
    return Empty()


@router.get("")
async def startup_progress(
    workspace: UsedWorkspace,
    context: TheContext,
    wait: Annotated[float, Query(ge=0, le=25, description="Seconds to wait for a change.")] = 0,
    seen: Annotated[str, Query(max_length=1000, description="The last reply's `message`.")] = "",
) -> Startup:
    return await startup.progress(context, workspace, wait, seen)
