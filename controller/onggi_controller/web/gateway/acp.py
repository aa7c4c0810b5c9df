"""The socket of an ACP session: one JSON-RPC message a frame outside, a stream of lines inside."""

import asyncio
import contextlib

from fastapi import WebSocket

from onggi_common.channel.calls import Channel
from onggi_common.channel.lines import MAX_LINE_BYTES, PIECE_BYTES, Lines, Overlong
from onggi_common.protocol import CloseCode
from onggi_controller.sandbox.calls import talking_to
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.services.sessions.start import launch_of
from onggi_controller.store import tables
from onggi_controller.store.text import as_text
from onggi_controller.web.gateway.relay import CloseFrame, relay

_TOO_BIG = 1009
_ENDINGS = {
    "takenOver": CloseFrame(CloseCode.TAKEN_OVER, "another client has attached"),
    "deleted": CloseFrame(CloseCode.FINISHED, "the session has ended"),
    "overlong": CloseFrame(_TOO_BIG, f"a message may have at most {MAX_LINE_BYTES // 2**20} MiB"),
}
_TURN_BYTES = 2**12


async def converse(
    socket: WebSocket,
    context: Context,
    workspace: tables.Workspace,
    session: tables.Session,
) -> CloseFrame | None:
    with contextlib.closing(await channels.connect(context, workspace, "worker")) as channel:
        async with talking_to("worker"):
            await channel.call("attach_acp", launch_of(session))
        return await relay(_inward(socket, channel), _outward(socket, channel))


async def _inward(socket: WebSocket, channel: Channel) -> None:
    while (event := await socket.receive())["type"] == "websocket.receive":
        # Binary frames are pieces of the stream, for a message that one frame cannot hold.
        if (text := event.get("text")) is None:
            data = event["bytes"]
        else:
            data = text.encode().removesuffix(b"\n") + b"\n"
        with contextlib.suppress(ConnectionError):  # the last lines are still to be read
            for start in range(0, len(data), PIECE_BYTES):
                await channel.send(data[start : start + PIECE_BYTES])


async def _outward(socket: WebSocket, channel: Channel) -> CloseFrame | None:
    lines = Lines(MAX_LINE_BYTES + 2**10)  # the client's id may be longer than the agent's
    while isinstance(item := await channel.receive(), bytes):
        # Other tasks run between the pieces, since one frame can hold millions of lines.
        for start in range(0, len(item), _TURN_BYTES):
            await asyncio.sleep(0)
            for line in lines.take(item[start : start + _TURN_BYTES]):
                if isinstance(line, Overlong):
                    return _ENDINGS["overlong"]
                await socket.send_text(line.decode(errors="replace") + "\n")
    match item:
        case {"type": "agentEnded", "reason": str(reason)}:
            return CloseFrame(CloseCode.RECONNECT, as_text(reason))
        case {"type": str(kind)}:
            return _ENDINGS.get(kind)
    return None
