"""The SSH tunnel: binary frames carry the byte stream of the workspace's SSH server."""

import asyncio
import contextlib

from fastapi import APIRouter, WebSocket

from onggi_common.channel.calls import Channel
from onggi_controller.api.access import TheLifecycle, TokenWorkspace
from onggi_controller.gateway import PREFIX
from onggi_controller.gateway.relaying import Closing, close, relay
from onggi_controller.store import workspaces

router = APIRouter(prefix=PREFIX)

_CHUNK_BYTES = 2**18


@router.websocket("/ssh")
async def tunnel(
    socket: WebSocket, workspace: TokenWorkspace, lifecycle: TheLifecycle, transfer: bool = False
) -> None:
    # A teleport's own upload is no use, or its clean-up could never delete anything.
    if not (transfer or workspace.used):
        await lifecycle.store.write(workspaces.mark_used, workspace.id)
    with contextlib.closing(await lifecycle.connect(workspace, "ssh")) as channel:
        await socket.accept()
        await relay(_inward(socket, channel), _outward(channel.reader, socket))
        await close(socket, Closing(1000))


async def _inward(socket: WebSocket, channel: Channel) -> None:
    while (data := (await socket.receive()).get("bytes")) is not None:
        if channel.writer.is_closing():
            return
        channel.writer.write(data)
        await channel.writer.drain()


async def _outward(reader: asyncio.StreamReader, socket: WebSocket) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        await socket.send_bytes(data)
