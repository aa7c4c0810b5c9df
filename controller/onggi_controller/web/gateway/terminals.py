"""The two terminal sockets: ours, with control messages, and the stock client's, without.

The second is also the address of an ACP session.
"""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket
from starlette.types import Message as Event

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_common.protocol import CloseCode
from onggi_controller.errors import NotFoundError, RefusedError
from onggi_controller.sandbox.calls import UnansweredError, talking_to
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.store import sessions, workspaces
from onggi_controller.store.tables import Workspace
from onggi_controller.web.auth.access import TheContext, Visit, open_visit
from onggi_controller.web.gateway import PREFIX, acp
from onggi_controller.web.gateway.relay import (
    CloseFrame,
    accept,
    close,
    close_frame_for,
    relay,
)
from onggi_schema.api.sharing import Role

router = APIRouter(prefix=PREFIX)

_STOCK_RESIZE = re.compile(rb"\x1b\[RESIZE:(\d{1,5});(\d{1,5})\]")


def _stock_input(event: Event) -> bytes | Message | None:
    data: bytes = event.get("bytes") or (event.get("text") or "").encode()
    if size := _STOCK_RESIZE.fullmatch(data):
        return {"type": "resize", "cols": int(size[1]), "rows": int(size[2])}
    return data


def _native_input(event: Event) -> bytes | Message | None:
    if data := event.get("bytes"):
        return bytes(data)
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(event.get("text") or ""):
            case {"type": "resize", "cols": int(cols), "rows": int(rows)}:
                return {"type": "resize", "cols": cols, "rows": rows}
            case {"type": "shown", "bytes": int(total)}:
                return {"type": "shown", "bytes": total}
            case {"type": "scrollback"}:
                return {"type": "scrollback"}
    return None


def _only_watches(item: bytes | Message) -> bool:
    return isinstance(item, dict) and item["type"] in ("shown", "scrollback")


@dataclass(frozen=True)
class _Dialect:
    parse_input: Callable[[Event], bytes | Message | None]
    stock: bool
    gone_code: int
    asleep_code: int


_STOCK = _Dialect(
    _stock_input, stock=True, gone_code=CloseCode.FINISHED, asleep_code=CloseCode.FINISHED
)
_NATIVE = _Dialect(
    _native_input, stock=False, gone_code=CloseCode.GONE, asleep_code=CloseCode.ASLEEP
)


@router.websocket("/session/{name}/connect")
async def stock_terminal(
    socket: WebSocket, workspace_id: str, name: str, context: TheContext
) -> None:
    await _Viewer(socket, context, name, _STOCK, read_only=False).serve(workspace_id)


@router.websocket("/v1/terminal/{name}")
async def native_terminal(
    socket: WebSocket,
    workspace_id: str,
    name: str,
    context: TheContext,
    read_only: Annotated[bool, Query(alias="readOnly")] = False,
    paced: bool = False,
    wake: bool = True,
    news: bool = False,
) -> None:
    viewer = _Viewer(socket, context, name, _NATIVE, read_only, paced, wake, news)
    await viewer.serve(workspace_id)


@dataclass(frozen=True)
class _Viewer:
    socket: WebSocket
    context: Context
    session: str
    dialect: _Dialect
    read_only: bool
    paced: bool = False
    # A viewer that reconnects by itself passes False, so that it does not undo a hibernation.
    wake: bool = True
    news: bool = False

    async def serve(self, workspace_id: str) -> None:
        # A refused handshake makes the stock client retry for minutes; a close code stops it.
        await accept(self.socket)
        needed: Role = "guest" if self.dialect.stock else "watcher"
        wanted: Role = "watcher" if self.read_only else "guest"
        try:
            async with open_visit(self.socket, workspace_id, needed, wanted=wanted) as visit:
                frame = await self._view_as(visit) or await self._explain_loss(workspace_id)
        except RefusedError as error:
            frame = close_frame_for(error, self.dialect.gone_code)
        await close(self.socket, frame)

    async def _view_as(self, visit: Visit) -> CloseFrame | None:
        workspace = visit.workspace
        if visit.role == "watcher":
            return await replace(self, read_only=True, wake=False)._view(workspace)
        if visit.role == "owner" and workspace.unopened and not self.read_only:
            await self.context.store.write(workspaces.change, workspace.id, unopened=False)
        return await self._view(workspace)

    async def _view(self, workspace: Workspace) -> CloseFrame | None:
        how = {"name": self.session, "readOnly": self.read_only, "exclusive": self.dialect.stock}
        try:
            row = await self.context.store.read(sessions.get, workspace.id, self.session)
            if sessions.is_acp(row):
                if not self.dialect.stock:
                    raise RefusedError("this is an ACP session, with no terminal; use `onggi acp`")
                return await acp.converse(self.socket, self.context, workspace, row)
            if not (channel := await self._connect(workspace)):
                return None
            with contextlib.closing(channel):
                async with talking_to("worker"):
                    await channel.call("attach", how | {"paced": self.paced, "news": self.news})
                return await relay(self._inward(channel), self._outward(channel))
        except NotFoundError:
            return CloseFrame(CloseCode.FINISHED, "the session has ended")

    async def _connect(self, workspace: Workspace) -> Channel | None:
        if self.wake:
            return await channels.connect(self.context, workspace, "worker")
        if (workspace.desired, workspace.status) != ("running", "ready"):
            return None
        try:
            async with talking_to("worker"):
                return await self.context.runtime.dial(workspace.sandbox_id, "worker")
        except UnansweredError:
            self.context.reconciler.nudge(workspace.sandbox_id)  # it may have only just gone
            return None

    async def _explain_loss(self, workspace_id: str) -> CloseFrame:
        """Chooses the close code, so that no viewer reconnects and undoes a deliberate stop."""
        workspace = await self.context.store.read(workspaces.undestroyed, workspace_id)
        if workspace.status == "deleting":
            return CloseFrame(self.dialect.gone_code, "the workspace was deleted")
        if workspace.status == "failed":
            return CloseFrame(self.dialect.gone_code, f"the workspace failed: {workspace.message}")
        if workspace.desired == "running":
            return CloseFrame(CloseCode.RECONNECT, "the link to the workspace was lost")
        return CloseFrame(self.dialect.asleep_code, "the workspace was hibernated")

    async def _inward(self, channel: Channel) -> None:
        while (event := await self.socket.receive())["type"] == "websocket.receive":
            item = self.dialect.parse_input(event)
            # Input is dropped here as well as in the worker, because the worker is not trusted.
            if item and (not self.read_only or _only_watches(item)):
                with contextlib.suppress(ConnectionError):  # the last output is still to be read
                    await channel.send(item)

    async def _outward(self, channel: Channel) -> CloseFrame | None:
        while (item := await channel.receive()) is not None:
            if isinstance(item, bytes):
                await self.socket.send_bytes(item)
                continue
            if not self.dialect.stock:
                await self.socket.send_text(json.dumps(item))
            match item:
                case {"type": "exit"}:
                    return CloseFrame(CloseCode.FINISHED, "the session has ended")
                case {"type": "takenOver"}:
                    return CloseFrame(CloseCode.TAKEN_OVER, "another client has attached")
        return None
