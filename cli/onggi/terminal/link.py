"""The viewer's connection to a session, which it makes again for as long as that can help.

Input that cannot be sent is dropped, never saved up: by the time the link is back, the screen that
it was typed at may be gone. Only what is typed before the first connection waits for it.
"""

import asyncio
import concurrent.futures
import contextlib
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Protocol
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, WebSocketException

from onggi.access import Access
from onggi.errors import OnggiError, UnreachableError
from onggi.sockets import open_socket
from onggi_common.channel.framing import MAX_FRAME_BYTES
from onggi_common.channel.socket_paths import short_address
from onggi_common.screen.sizes import Size, clamped

_NOT_AUTHORISED, _FINISHED, _GONE = 4001, 4003, 4004
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 3.0
_LAST_INPUT_SECONDS = 1
_SLICE_BYTES, _TURN_SECONDS = 2048, 0.005

# The library would print its complaints over the screen.
_silent = logging.getLogger(__name__)
_silent.disabled = True


class Listener(Protocol):
    def connected(self) -> None: ...
    def lost(self, reason: str) -> None: ...
    def resized(self, size: Size) -> None: ...
    def output(self, data: bytes) -> None: ...


class Link:
    def __init__(
        self, access: Callable[[], Access], session: str, read_only: bool, listener: Listener
    ) -> None:
        self._access = access
        self._session = session
        self._read_only = read_only
        self._listener = listener
        self._size: Size | None = None
        self._outgoing: asyncio.Queue[bytes | str] = asyncio.Queue()
        self._down = False
        self._attached = False
        self._next_turn = 0.0

    def send(self, data: bytes) -> bool:
        """False if the link is down, and the data was dropped."""
        if not self._down:
            self._outgoing.put_nowait(data)
        return not self._down

    def resize(self, size: Size) -> None:
        self._size = size
        if not self._down and not self._read_only:
            self._outgoing.put_nowait(json.dumps({"type": "resize", **size._asdict()}))

    async def flush(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._outgoing.join(), _LAST_INPUT_SECONDS)

    async def run(self) -> int:
        """Gives the program's exit status."""
        delay = _FIRST_RETRY_SECONDS
        while True:
            self._attached = False
            try:
                async with _open(await _in_background(self._access), self._path()) as socket:
                    return await self._converse(socket)
            except ConnectionClosed as closed:
                reason = self._explain(closed)
            except (OSError, WebSocketException, UnreachableError) as error:
                reason = str(error)
            self._down = True
            while not self._outgoing.empty():
                self._outgoing.get_nowait()
                self._outgoing.task_done()
            self._listener.lost(reason)
            delay = _FIRST_RETRY_SECONDS if self._attached else delay
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)

    def _path(self) -> str:
        return (
            f"/v1/terminal/{quote(self._session, safe='')}?readOnly={json.dumps(self._read_only)}"
        )

    def _explain(self, closed: ConnectionClosed) -> str:
        """Raises if trying again cannot help."""
        code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (None, "")
        # A token that worked at first may only have expired.
        if code == _NOT_AUTHORISED and not self._attached:
            raise OnggiError(f"The server refused the terminal ({reason}). Try `onggi login`.")
        if code in (_FINISHED, _GONE):
            raise OnggiError(
                f"Cannot show session {self._session}: {reason}. "
                "`onggi remote-sessions` lists what is running."
            )
        return reason

    async def _converse(self, socket: ClientConnection) -> int:
        sender = asyncio.create_task(self._send_all(socket))
        try:
            while True:
                if isinstance(frame := await socket.recv(), bytes):
                    await self._show(frame)
                elif (code := self._hear(frame)) is not None:
                    return code
        finally:
            sender.cancel()

    async def _show(self, output: bytes) -> None:
        """A few bytes can ask for much work, which must not keep the keyboard waiting."""
        for start in range(0, len(output), _SLICE_BYTES):
            self._listener.output(output[start : start + _SLICE_BYTES])
            if time.monotonic() > self._next_turn:
                await asyncio.sleep(0)
                self._next_turn = time.monotonic() + _TURN_SECONDS

    def _hear(self, frame: str) -> int | None:
        try:
            message = json.loads(frame)
        except (ValueError, RecursionError):
            return None
        match message:
            case {"type": "size", "cols": int(cols), "rows": int(rows)}:
                self._listener.resized(clamped(cols, rows))
                if not self._attached:
                    self._attach()
            case {"type": "exit", "code": int(code)}:
                return code if 0 <= code <= 255 else 1
        return None

    def _attach(self) -> None:
        was_down, self._down, self._attached = self._down, False, True
        if was_down and self._size:
            self.resize(self._size)
        self._listener.connected()

    async def _send_all(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                item = await self._outgoing.get()
                try:
                    await socket.send(item)
                finally:
                    self._outgoing.task_done()


@contextlib.asynccontextmanager
async def _open(access: Access, path: str) -> AsyncIterator[ClientConnection]:
    with contextlib.ExitStack() as stack:
        unix = access.unix_socket
        address = stack.enter_context(short_address(unix)) if unix else None
        socket = await open_socket(
            "ws" + access.url.removeprefix("http") + path,
            access.token,
            address,
            max_size=MAX_FRAME_BYTES,
            max_queue=4,
            ping_interval=5,
            ping_timeout=15,
            close_timeout=0.5,
            logger=_silent,
        )
    try:
        yield socket
    finally:
        # A close waits for the input before it, which a program may never read.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 0.5)
        socket.transport.abort()


async def _in_background(call: Callable[[], Access]) -> Access:
    """On a daemon thread, since the loop's own pool would make leaving wait for a slow server."""
    result: concurrent.futures.Future[Access] = concurrent.futures.Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)
