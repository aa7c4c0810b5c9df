"""The socket that tells an attached owner which connections wait for them.

The questions come straight from the sidekick, so a worker cannot forge one. The client sends
nothing here, because answers need the API key. Opening the socket wakes no workspace.
"""

import contextlib
import json

from fastapi import APIRouter, WebSocket

from onggi_common.channel.calls import Channel
from onggi_common.protocol import CloseCode
from onggi_controller.errors import RefusedError
from onggi_controller.sandbox.calls import talking_to
from onggi_controller.services.context import Context
from onggi_controller.services.egress import GRANTS_ARE_OFF
from onggi_controller.store.tables import Workspace
from onggi_controller.web.auth.access import TheContext, open_visit
from onggi_controller.web.gateway import PREFIX
from onggi_controller.web.gateway.relay import (
    CloseFrame,
    accept,
    close,
    close_frame_for,
    relay,
)

router = APIRouter(prefix=PREFIX)


@router.websocket("/v1/questions")
async def questions(socket: WebSocket, workspace_id: str, context: TheContext) -> None:
    await accept(socket)
    frame = CloseFrame(CloseCode.RECONNECT, "the workspace is out of reach")
    try:
        async with open_visit(socket, workspace_id, "owner") as visit:
            if not context.settings.egress_grants:
                frame = CloseFrame(CloseCode.GONE, GRANTS_ARE_OFF)
            elif visit.workspace.status == "ready":
                await _watch(socket, context, visit.workspace)
    except RefusedError as error:
        frame = close_frame_for(error, CloseCode.GONE)
    await close(socket, frame)


async def _watch(socket: WebSocket, context: Context, workspace: Workspace) -> None:
    async with talking_to("sidekick"):
        channel = await context.runtime.dial(workspace.sandbox_id, "sidekick")
    with contextlib.closing(channel):
        async with talking_to("sidekick"):
            await channel.call("questions", {})
        await relay(_until_closed(socket), _outward(socket, channel))


async def _until_closed(socket: WebSocket) -> None:
    while (await socket.receive())["type"] == "websocket.receive":
        pass


async def _outward(socket: WebSocket, channel: Channel) -> None:
    while isinstance(item := await channel.receive(), dict):
        await socket.send_text(json.dumps(item))
