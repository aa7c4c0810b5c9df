"""The workspace that the viewer is attached to. The API's blocking calls run on threads here."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from onggi.api.models import Workspace
from onggi.connection.access import Access
from onggi.errors import ApiError, OnggiError, UnreachableError
from onggi.templates.policy import inherited_policy
from onggi.workspaces import lookup
from onggi_common.screen.sizes import Size

if TYPE_CHECKING:
    from onggi.api.client import Client

_Result = TypeVar("_Result")
# After a change of network, a request on an old connection is never answered.
_TIMEOUT_SECONDS = 10
SLEEPING = ("hibernated", "archived")


class Attachment:
    def __init__(
        self,
        client: "Client",
        workspace: Workspace,
        *,
        read_only: bool,
        waking_client: "Client | None" = None,
    ) -> None:
        """`waking_client` may start a controller that is down, which `client` must not do."""
        self.awake = asyncio.Event()
        self.awake.set()
        self._waking_client = waking_client or client
        self.workspace = workspace
        self.read_only = read_only
        self._client = client
        self._access: Access | None = None

    @property
    def asleep(self) -> bool:
        return not self.awake.is_set()

    async def wake(self) -> None:
        await _in_background(lambda: self._waking_client.wake(self.workspace.id))
        self.awake.set()

    async def access(self, *, renew: bool) -> Access:
        if renew or not self._access:
            self._access = await self._ask(lambda: self._client.access(self.workspace.id))
        return self._access

    async def refresh(self) -> None:
        self.workspace = await self._ask(lambda: self._client.find(self.workspace.id))
        if self.workspace.role == "watcher" and not self.read_only:
            raise OnggiError(
                f"{self.workspace.owner} has made your share of {self.workspace.name} read-only. "
                "Attach again to watch."
            )
        if self.workspace.status in SLEEPING:
            self.awake.clear()
        elif self.workspace.status != "starting":
            self.awake.set()

    async def start_shell(self, name: str, size: Size) -> None:
        client, workspace = self._client, self.workspace
        await _in_background(
            lambda: client.start_session(workspace.id, name, cwd=workspace.directory, size=size)
        )

    async def retry_startup(self, size: Size) -> None:
        await _in_background(lambda: self._client.start_up(self.workspace.id, size=size))

    async def close(self, name: str) -> None:
        try:
            await _in_background(lambda: self._client.delete_session(self.workspace.id, name))
        except ApiError as error:
            if error.status != 404:  # Another viewer was quicker.
                raise

    async def project_directory(self) -> Path | None:
        return await _in_background(lambda: lookup.directory_of(self._client, self.workspace.id))

    async def allow(self, entry: str) -> str:
        return await _in_background(lambda: self._client.allow_egress(self.workspace.id, entry))

    async def refuse(self, entry: str) -> None:
        await _in_background(lambda: self._client.refuse_egress(self.workspace.id, entry))

    async def add_to_template(self, directory: Path, entry: str) -> None:
        def add() -> None:
            from onggi.templates import edit

            egress = self._client.egress(self.workspace.id)
            edit.allow(directory, [entry], inherited_policy(egress))

        await _in_background(add)

    async def _ask(self, call: Callable[[], _Result]) -> _Result:
        """Makes a call that is safe to repeat. Any transient fault is an `UnreachableError`."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await _in_background(call)
        except TimeoutError:
            raise UnreachableError("the server does not answer") from None
        except ApiError as error:
            if error.status == 429 or error.status >= 500:
                raise UnreachableError(str(error)) from error
            if error.status == 404:
                raise OnggiError(_why_gone(self.workspace)) from error
            raise


def _why_gone(workspace: Workspace) -> str:
    """Names every possible cause, since the server hides whether the workspace still exists."""
    if workspace.role == "owner":
        cause = f"{workspace.name} was deleted or handed over"
    else:
        cause = f"{workspace.owner} has revoked your access to {workspace.name}, or deleted it"
    return f"{cause}. `onggi remote-sessions` lists what you can open."


async def _in_background(call: Callable[[], _Result]) -> _Result:
    """Uses a daemon thread, since the loop's pool would make the exit wait for a slow server."""
    result: concurrent.futures.Future[_Result] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)
