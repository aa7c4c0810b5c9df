"""The protocol's readiness and session routes."""

import posixpath
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Path, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import UploadFile

from onggi_controller.errors import NotFoundError, RefusedError, UnavailableError
from onggi_controller.services.sessions.end import end_session
from onggi_controller.services.sessions.listing import list_sessions
from onggi_controller.services.sessions.start import clone, start_session
from onggi_controller.services.workspaces import wake
from onggi_controller.store import sessions
from onggi_controller.web.auth.access import GuestVisit, TheContext, UsedByToken, WatchedByToken
from onggi_controller.web.gateway import PREFIX
from onggi_controller.web.middleware.body_limit import MAX_BODY_BYTES
from onggi_schema.api.base import Empty
from onggi_schema.api.sessions import SESSION_NAME_PATTERN, Session, SessionRequest, WorkerStatus

router = APIRouter(prefix=PREFIX + "/api", tags=["Workspace"])

SessionName = Annotated[str, Path(pattern=SESSION_NAME_PATTERN)]

_PROBE_SECONDS = 4.0  # the stock client gives each probe 5
_FORM = {
    "type": "object",
    "required": ["request"],
    "properties": {
        "request": {"type": "string", "description": "JSON: the request fields of a Session."},
        "sessionFile": {"type": "string", "format": "binary"},
    },
}


@router.get("/startupcompletedz")
async def readiness(workspace: UsedByToken, context: TheContext) -> Empty:
    """Wakes the workspace, and succeeds once it is ready."""
    workspace = await wake(context, workspace, _PROBE_SECONDS)
    if workspace.status != "ready":
        raise UnavailableError(f"the workspace is {workspace.status}. {workspace.message}".strip())
    return Empty()


@router.get("/session")
async def all_sessions(workspace: WatchedByToken, context: TheContext) -> dict[str, Session]:
    listed = await list_sessions(context, [workspace], acp=True)
    return {each.name: each for each in listed.get(workspace.id, [])}


@router.get("/status")
async def status(workspace: WatchedByToken, context: TheContext) -> WorkerStatus:
    by_name = await all_sessions(workspace, context)
    times = [each.last_activity_at for each in by_name.values()]
    return WorkerStatus.model_validate(
        {
            "session_status": by_name,
            "last_activity_at": max(times, default=workspace.created_at),
            "any_agent_running": any(each.agent_running for each in by_name.values()),
        }
    )


@router.get("/session/{name}")
async def one_session(name: SessionName, workspace: WatchedByToken, context: TheContext) -> Session:
    # A cloud agent's client deletes a session once its turn is over, so this must not be stale.
    acp = sessions.is_acp(await context.store.read(sessions.get, workspace.id, name))
    listed = await list_sessions(context, [workspace], acp=True, certain=acp)
    for session in listed.get(workspace.id, []):
        if session.name == name:
            return session
    raise NotFoundError(f"there is no session named {name}")


@router.post(
    "/session/{name}",
    status_code=201,
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
)
async def create_session(
    name: SessionName, visit: GuestVisit, context: TheContext, http: Request
) -> Session:
    async with http.form(max_files=4, max_fields=4) as form:
        # Clients differ on which parts have a file name, so only the part's own name counts.
        part, history = form.get("request"), form.get("sessionFile")
        if part is None:
            raise RefusedError("the form needs a part named request")
        try:
            text = part if isinstance(part, str) else await part.read(MAX_BODY_BYTES)
            request = SessionRequest.model_validate_json(text)
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        chunks = _chunks(history) if history else None
        return await start_session(
            context, visit.workspace, name, request, chunks, guest=visit.guest
        )


@router.post("/clone")
async def clone_only(request: SessionRequest, visit: GuestVisit, context: TheContext) -> Empty:
    """Clones `details.git` to `cwd` as a new session would, and starts nothing."""
    if not (request.cwd and request.details and request.details.git):
        raise RefusedError("a clone needs cwd and details.git")
    git, cwd = request.details.git, posixpath.normpath(request.cwd)
    await clone(context, visit.workspace, git, cwd, by_owner=visit.role == "owner")
    return Empty()


@router.delete("/session/{name}")
async def delete_session(name: SessionName, workspace: UsedByToken, context: TheContext) -> Empty:
    """Ends the session's processes and keeps its files."""
    await context.store.read(sessions.get, workspace.id, name)
    await end_session(context, workspace, name)
    return Empty()


async def _chunks(part: str | UploadFile) -> AsyncIterator[bytes]:
    if isinstance(part, str):
        yield part.encode()
        return
    while chunk := await part.read(2**18):
        yield chunk
