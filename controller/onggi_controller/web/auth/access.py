"""Who is calling, and what they may touch. Every route takes one of these dependencies."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from fastapi import Depends, Path
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from onggi_controller.crypto.tokens import Signer
from onggi_controller.errors import ForbiddenError, UnauthenticatedError, UnavailableError
from onggi_controller.services import authors
from onggi_controller.services.context import Context
from onggi_controller.store import accounts, audit, roles, runs, workspaces
from onggi_controller.store.tables import ApiKey, Run, Workspace
from onggi_controller.web.auth import console_sessions
from onggi_controller.web.auth.failed_logins import FailedLogins, source_of
from onggi_controller.web.auth.revocation import OpenClaims
from onggi_controller.web.auth.socket_limit import OpenSockets
from onggi_schema.api.base import WORKSPACE_ID_PATTERN, Line
from onggi_schema.api.sharing import Role

T = TypeVar("T")

# These only tell the OpenAPI document what the other dependencies here check.
TAKES_API_KEY = Depends(
    HTTPBearer(scheme_name="ApiKey", description="Also as X-Api-Key.", auto_error=False)
)
TAKES_TOKEN = Depends(HTTPBearer(scheme_name="WorkspaceToken", auto_error=False))


@dataclass(frozen=True)
class Controller:
    context: Context
    signer: Signer
    stop: Callable[[], None]
    logins: FailedLogins = field(default_factory=FailedLogins)
    sockets: OpenSockets = field(default_factory=OpenSockets)
    claims: OpenClaims = field(default_factory=OpenClaims)

    async def log_in(
        self,
        connection: HTTPConnection,
        credential: str,
        look_up: Callable[[], Awaitable[T | None]],
        wrong: str,
    ) -> T:
        """Returns what `look_up` finds. A failure counts against the caller's address."""
        source = source_of(connection, self.context.settings.behind_tls_proxy)
        return await self.logins.attempt(source, credential, look_up, wrong)

    def holding(self, claim: roles.Claim) -> contextlib.AbstractAsyncContextManager[None]:
        return self.claims.holding(self.context.store, claim)

    async def end_lapsed(self) -> None:
        await self.claims.end_lapsed(self.context.store)


@dataclass(frozen=True)
class Visit:
    """A caller in a workspace. With a read-only token, anyone is a watcher."""

    workspace: Workspace
    role: Role
    guest: str | None  # The caller's name, unless they own the workspace.


async def _controller(connection: HTTPConnection) -> Controller:
    controller: Controller = connection.app.state.controller
    return controller


async def _context(connection: HTTPConnection) -> Context:
    return (await _controller(connection)).context


TheController = Annotated[Controller, Depends(_controller)]
TheContext = Annotated[Context, Depends(_context)]
WorkspaceId = Annotated[str, Path(pattern=WORKSPACE_ID_PATTERN)]


def _bearer(connection: HTTPConnection) -> str:
    scheme, _, credential = connection.headers.get("authorization", "").partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


def presented_key(connection: HTTPConnection) -> str:
    return _bearer(connection) or connection.headers.get("x-api-key", "")


async def _caller(connection: HTTPConnection, controller: TheController) -> ApiKey:
    key = console_sessions.presented_key(connection) or presented_key(connection)
    return await controller.log_in(
        connection,
        key,
        lambda: controller.context.store.read(accounts.live_key, key),
        "the API key is missing, unknown or revoked; get one from the server's operator",
    )


Caller = Annotated[ApiKey, Depends(_caller)]


async def check_organization(organization_id: str, caller: Caller) -> None:
    if organization_id != caller.user.organization_id:
        raise ForbiddenError("the API key belongs to another organization")


async def _stream_caller(caller: Caller, controller: TheController) -> AsyncIterator[ApiKey]:
    async with controller.holding(roles.Claim(caller.id, caller.user_id)):
        yield caller


# A streaming route takes this, so that it is cut off when its key is revoked.
StreamCaller = Annotated[ApiKey, Depends(_stream_caller)]


def _by_key(needed: Role) -> Callable[..., Awaitable[Workspace]]:
    async def check(workspace_id: WorkspaceId, caller: Caller, context: TheContext) -> Workspace:
        found = await context.store.read(workspaces.reached, workspace_id, caller.user_id, needed)
        return found[0]

    return check


WatchedWorkspace = Annotated[Workspace, Depends(_by_key("watcher"))]
UsedWorkspace = Annotated[Workspace, Depends(_by_key("guest"))]
OwnedWorkspace = Annotated[Workspace, Depends(_by_key("owner"))]


def _run(needed: Role, *, controls: bool = False) -> Callable[..., AsyncIterator[Run]]:
    async def check(
        ref: Annotated[Line, Path(description="Its id, or the start of that.")],
        caller: Caller,
        controller: TheController,
    ) -> AsyncIterator[Run]:
        run, role = await controller.context.store.read(runs.reached, ref, caller.user_id)
        roles.require(role, needed)
        # An owner's run may open hosts when it resumes, and remove the workspace when it ends.
        if controls and (run.owner_id != caller.user_id or run.options.model_hosts):
            roles.require(role, "owner")
        claim = roles.Claim(caller.id, caller.user_id, run.workspace_id, needed)
        async with controller.holding(claim):
            yield run

    return check


WatchedRun = Annotated[Run, Depends(_run("watcher"))]
UsedRun = Annotated[Run, Depends(_run("guest"))]
ControlledRun = Annotated[Run, Depends(_run("guest", controls=True))]


async def _gateway_key(
    connection: HTTPConnection, controller: Controller, workspace_id: str
) -> tuple[ApiKey, bool]:
    """The key behind a token or a console's sign-in, and whether it may only watch."""
    if console_sessions.presented_key(connection):
        return await _caller(connection, controller), False
    key_id, read_only = controller.signer.verify(_bearer(connection), workspace_id)
    if not (key := await controller.context.store.read(accounts.live_key_by_id, key_id)):
        raise UnauthenticatedError("the token's API key was revoked")
    return key, read_only


@contextlib.asynccontextmanager
async def open_visit(
    connection: HTTPConnection, workspace_id: str, needed: Role, *, wanted: Role | None = None
) -> AsyncIterator[Visit]:
    """Checks the token against its key and its user's current role, for as long as the block runs.

    A visit that starts with the `wanted` role also ends when it loses that role.
    """
    controller = await _controller(connection)
    store = controller.context.store
    key, read_only = await _gateway_key(connection, controller, workspace_id)
    workspace, role = await store.read(workspaces.reached, workspace_id, key.user_id, needed)
    if read_only and needed != "watcher":
        raise ForbiddenError("this token is read-only")
    role = "watcher" if read_only else role
    # Only from here on may a request count against a user's or a workspace's limits.
    connection.state.user_id = key.user_id
    if connection.scope["type"] == "websocket":
        path = connection.scope["path"]
        controller.sockets.admit(workspace.id, path, watcher=role == "watcher")
        if key.user_id != workspace.owner_id:
            details = {"role": role, "to": path.removeprefix(f"/w/{workspace_id}/")[:200]}
            with contextlib.suppress(UnavailableError):  # a full disk must lock nobody out
                await store.write(audit.record, key.user_id, "share.connect", workspace.id, details)
    held = wanted if wanted and roles.covers(role, wanted) else needed
    async with controller.holding(roles.Claim(key.id, key.user_id, workspace.id, held)):
        yield Visit(workspace, role, authors.guest_name(workspace, key.user))


def _by_token(needed: Role) -> Callable[..., AsyncIterator[Visit]]:
    async def check(connection: HTTPConnection, workspace_id: str) -> AsyncIterator[Visit]:
        async with open_visit(connection, workspace_id, needed) as visit:
            yield visit

    return check


def _only_workspace(needed: Role) -> Callable[..., Awaitable[Workspace]]:
    async def workspace(visit: Annotated[Visit, Depends(_by_token(needed))]) -> Workspace:
        return visit.workspace

    return workspace


GuestVisit = Annotated[Visit, Depends(_by_token("guest"))]
WatchedByToken = Annotated[Workspace, Depends(_only_workspace("watcher"))]
UsedByToken = Annotated[Workspace, Depends(_only_workspace("guest"))]
OwnedByToken = Annotated[Workspace, Depends(_only_workspace("owner"))]
