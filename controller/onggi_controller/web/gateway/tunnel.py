"""The SSH tunnel: binary frames carry the byte stream of the workspace's SSH server."""

import asyncio
import contextlib

from fastapi import APIRouter, WebSocket
from starlette.websockets import WebSocketState

from onggi_common.channel.calls import Channel
from onggi_common.protocol import CloseCode
from onggi_controller.errors import UnauthenticatedError
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.store import workspaces
from onggi_controller.web.auth.access import TheContext, Visit, open_visit
from onggi_controller.web.gateway import PREFIX
from onggi_controller.web.gateway.relay import CloseFrame, accept, close, relay

router = APIRouter(prefix=PREFIX)

_CHUNK_BYTES = 2**18


@router.websocket("/ssh")
async def tunnel(
    socket: WebSocket, workspace_id: str, context: TheContext, transfer: bool = False
) -> None:
    frame = CloseFrame(1000)
    try:
        async with open_visit(socket, workspace_id, "guest") as visit:
            await _carry(socket, context, visit, transfer)
    except UnauthenticatedError as error:
        if socket.application_state is WebSocketState.CONNECTING:
            raise
        frame = CloseFrame(CloseCode.UNAUTHENTICATED, str(error))
    await close(socket, frame)


async def _carry(socket: WebSocket, context: Context, visit: Visit, transfer: bool) -> None:
    workspace = visit.workspace
    # A teleport's own upload does not mark the workspace as used. If it did, a teleport that
    # fails could never delete the workspace that it made.
    if not ((transfer and visit.role == "owner") or workspace.used):
        await context.store.write(workspaces.mark_used, workspace.id)
    with contextlib.closing(await channels.connect(context, workspace, "ssh")) as channel:
        await accept(socket)
        await relay(_inward(socket, channel), _outward(channel.reader, socket))


async def _inward(socket: WebSocket, channel: Channel) -> None:
    while (data := (await socket.receive()).get("bytes")) is not None:
        if channel.writer.is_closing():
            return
        channel.writer.write(data)
        await channel.writer.drain()


async def _outward(reader: asyncio.StreamReader, socket: WebSocket) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        await socket.send_bytes(data)
