"""Who is calling, and what they may touch. Every route takes one of these dependencies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Path
from starlette.requests import HTTPConnection

from onggi_controller.api.failed_logins import FailedLogins, source_of
from onggi_controller.api.socket_limit import OpenSockets
from onggi_controller.errors import ForbiddenError, UnauthenticatedError
from onggi_controller.lifecycle import Lifecycle
from onggi_controller.store import accounts, workspaces
from onggi_controller.store.tables import ApiKey, Workspace
from onggi_controller.tokens import Signer
from onggi_schema.api.base import WORKSPACE_ID_PATTERN


@dataclass(frozen=True)
class Controller:
    lifecycle: Lifecycle
    signer: Signer
    stop: Callable[[], None]
    logins: FailedLogins = field(default_factory=FailedLogins)
    sockets: OpenSockets = field(default_factory=OpenSockets)


async def _controller(connection: HTTPConnection) -> Controller:
    controller: Controller = connection.app.state.controller
    return controller


async def _lifecycle(connection: HTTPConnection) -> Lifecycle:
    return (await _controller(connection)).lifecycle


TheController = Annotated[Controller, Depends(_controller)]
TheLifecycle = Annotated[Lifecycle, Depends(_lifecycle)]
WorkspaceId = Annotated[str, Path(pattern=WORKSPACE_ID_PATTERN)]


def _bearer(connection: HTTPConnection) -> str:
    scheme, _, credential = connection.headers.get("authorization", "").partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


def presented_key(connection: HTTPConnection) -> str:
    return _bearer(connection) or connection.headers.get("x-api-key", "")


async def _caller(connection: HTTPConnection, controller: TheController) -> ApiKey:
    lifecycle, key = controller.lifecycle, presented_key(connection)
    return await controller.logins.attempt(
        source_of(connection, lifecycle.settings.behind_tls_proxy),
        key,
        lambda: lifecycle.store.read(accounts.live_key, key),
        "the API key is missing, unknown or revoked; get one from the server's operator",
    )


Caller = Annotated[ApiKey, Depends(_caller)]


async def check_organization(organization_id: str, caller: Caller) -> None:
    if organization_id != caller.user.organization_id:
        raise ForbiddenError("the API key belongs to another organization")


async def _owned(workspace_id: WorkspaceId, caller: Caller, lifecycle: TheLifecycle) -> Workspace:
    return await lifecycle.store.read(workspaces.owned, workspace_id, caller.user_id)


async def workspace_of_token(connection: HTTPConnection, workspace_id: str) -> Workspace:
    """A token is only as good as its key and its user's ownership are now."""
    controller = await _controller(connection)
    store = controller.lifecycle.store
    key_id = controller.signer.key_id(_bearer(connection), workspace_id)
    if not (key := await store.read(accounts.live_key_by_id, key_id)):
        raise UnauthenticatedError("the token's API key was revoked")
    workspace = await store.read(workspaces.owned, workspace_id, key.user_id)
    # Only from here on may a request count against a user's or a workspace's limits.
    connection.state.user_id = key.user_id
    if connection.scope["type"] == "websocket":
        controller.sockets.admit(workspace.id, connection.scope["path"])
    return workspace


OwnedWorkspace = Annotated[Workspace, Depends(_owned)]
TokenWorkspace = Annotated[Workspace, Depends(workspace_of_token)]
