"""WebSockets to a workspace that are opened again when they drop.

`connect` opens one socket, with keepalive pings so that a dead network is noticed. A `Reconnector`
repeats an attempt to open and use one. It decides which failures are worth another attempt, when
the token needs renewing, and how long to wait. Its caller decides what a drop means to the user,
and reads and writes the socket directly, so nothing here runs for each frame.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, TypeVar

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, WebSocketException

from onggi.connection.access import Access
from onggi.connection.websocket import open_socket
from onggi.errors import UnreachableError
from onggi_common.channel.framing import MAX_FRAME_BYTES
from onggi_common.channel.socket_paths import short_address
from onggi_common.protocol import CloseCode

_Result = TypeVar("_Result")

# These failures may pass, so they are worth another attempt.
TRANSIENT_FAILURES = (OSError, WebSocketException, UnreachableError)
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 3.0
_CLOSE_SECONDS = 0.5
# With asyncio's own 256 KiB, malloc maps and unmaps memory at every read, even of one echoed key.
_READ_BYTES = 96 * 2**10

# The library would print its complaints over the user's screen.
_silent = logging.getLogger(__name__)
_silent.disabled = True


class Drop(NamedTuple):
    """Why an attempt ended."""

    # The server's close code, or None if it sent none.
    code: int | None
    reason: str
    # The server refused a token that had just been renewed, so renewing again will not help.
    token_refused: bool = False


class Reconnector:
    def __init__(self) -> None:
        # Whether the attempt must fetch a new token, because the server refused the last one.
        self.needs_new_token = False
        # The attempt sets this once the server has accepted it and begun to send.
        self.established = False

    async def run(
        self,
        attempt: Callable[[], Awaitable[_Result]],
        on_drop: Callable[[Drop], Awaitable[float | None]],
    ) -> _Result:
        """Repeats `attempt` until it returns, with pauses that grow while no attempt succeeds.

        `on_drop` is awaited after each failure. It raises an error to give up, and it may give a
        number of seconds to replace the usual pause.
        """
        backoff = _FIRST_RETRY_SECONDS
        while True:
            self.established = False
            try:
                return await attempt()
            except ConnectionClosed as closed:
                code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (None, "")
                token_was_new = self.needs_new_token
                self.needs_new_token = code == CloseCode.UNAUTHENTICATED
                refused = self.needs_new_token and not self.established
                if refused and not token_was_new:
                    continue  # The token expired while it lay unused, which is not an outage.
                drop = Drop(code, reason, refused)
            except TRANSIENT_FAILURES as error:
                drop = Drop(None, str(error))
            pause = await on_drop(drop)
            if self.established:
                backoff = _FIRST_RETRY_SECONDS
            await asyncio.sleep(backoff if pause is None else pause)
            backoff = min(backoff * 2, _LONGEST_RETRY_SECONDS)


async def connect(
    access: Access, route: str, *, max_size: int = MAX_FRAME_BYTES, ping_timeout: float = 15
) -> ClientConnection:
    """Opens one of the workspace's sockets, which the caller must close."""
    with contextlib.ExitStack() as stack:
        unix = access.unix_socket
        socket = await open_socket(
            access.socket_url(route),
            access.token,
            stack.enter_context(short_address(unix)) if unix else None,
            max_size=max_size,
            max_queue=4,
            ping_interval=5,
            ping_timeout=ping_timeout,
            close_timeout=_CLOSE_SECONDS,
            logger=_silent,
        )
    socket.transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
    return socket


@contextlib.asynccontextmanager
async def connected(access: Access, route: str) -> AsyncIterator[ClientConnection]:
    """Opens a socket for the length of a block, and waits only briefly for it to close."""
    socket = await connect(access, route)
    try:
        yield socket
    finally:
        # A close waits for the input before it, which a program may never read. This avoids
        # `wait_for`, which can swallow this task's cancellation before Python 3.12.
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await socket.close()
        finally:
            socket.transport.abort()
