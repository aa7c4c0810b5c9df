"""What the gateway's WebSockets share: relaying in both directions, and closing."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, NamedTuple

from starlette.websockets import WebSocket, WebSocketDisconnect

from onggi_common.protocol import CloseCode
from onggi_controller.errors import RefusedError, UnauthenticatedError, UnavailableError
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.tasks import cancel_all

MAX_FRAME_BYTES = 2 * 2**20
_MAX_REASON_BYTES = 123


class CloseFrame(NamedTuple):
    code: int
    reason: str = ""


Pump = Coroutine[Any, Any, CloseFrame | None]


def close_frame_for(error: RefusedError, gone_code: int) -> CloseFrame:
    if isinstance(error, UnauthenticatedError):
        return CloseFrame(CloseCode.UNAUTHENTICATED, str(error))
    may_pass = isinstance(error, UnansweredError | UnavailableError)
    return CloseFrame(CloseCode.RECONNECT if may_pass else gone_code, str(error))


async def relay(*pumps: Pump) -> CloseFrame | None:
    """Runs until the first pump ends, and returns its result, or None if either side went away."""
    tasks = [asyncio.create_task(pump) for pump in pumps]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(OSError, WebSocketDisconnect):
            return done.pop().result()
        return None
    finally:
        await cancel_all(tasks)


async def accept(socket: WebSocket) -> None:
    """A browser that offers subprotocols, as the console does for its proof, needs one back."""
    await socket.accept("onggi" if "onggi" in socket.scope.get("subprotocols", ()) else None)


async def close(socket: WebSocket, frame: CloseFrame) -> None:
    reason = frame.reason.encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
    with contextlib.suppress(RuntimeError, WebSocketDisconnect):  # the client has closed first
        await socket.close(frame.code, reason)
