"""The connection to one session, which is made again for as long as that can help.

Input that cannot be sent is dropped, never saved up: by the time the link is back, the screen that
it was typed at may be gone. The link reports what it has shown, and the worker sends little beyond.
Only its first attempt, which the user asked for, may wake the workspace.
"""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncIterator
from typing import Protocol
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.protocol import State

from onggi.connection.access import Access
from onggi.connection.websocket import open_socket
from onggi.errors import OnggiError, UnreachableError
from onggi.terminal.workspace import Remote
from onggi_common.channel.framing import MAX_FRAME_BYTES
from onggi_common.channel.socket_paths import short_address
from onggi_common.screen.sizes import Size, clamped

_NOT_AUTHORISED, _FINISHED, _GONE, _ASLEEP = 4001, 4003, 4004, 4005
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 3.0
_SLICE_BYTES, _TURN_SECONDS = 2048, 0.005
# For asyncio's own 256 KiB, malloc maps and unmaps memory at every read, an echo's included.
_READ_BYTES = 96 * 2**10
# Far less than the worker ever lets be on its way, yet an echo costs no report.
_REPORT_BYTES = 256
# The worker keeps this much input for a slow program, even if the link then closes.
_KEPT_INPUT_BYTES = 2**19

# The library would print its complaints over the screen.
_silent = logging.getLogger(__name__)
_silent.disabled = True


class SessionGoneError(OnggiError):
    """The workspace is there, but it no longer has this session's screen."""


class Listener(Protocol):
    def lost(self, reason: str, *, dropped_input: bool) -> None: ...
    def repainting(self, size: Size) -> None: ...
    def painted(self, *, scrollback: bool) -> None: ...
    def output(self, data: bytes) -> None: ...
    def listing_changed(self) -> None: ...


class Link:
    def __init__(self, remote: Remote, session: str, listener: Listener) -> None:
        self._remote = remote
        self._session = session
        self._listener = listener
        self._size: Size | None = None
        self._outgoing: asyncio.Queue[bytes | str] = asyncio.Queue()
        self._socket: ClientConnection | None = None
        self._attached = False
        self._may_wake = not remote.asleep and remote.workspace.role != "watcher"
        self._next_turn = 0.0
        self._unconfirmed_bytes = 0
        self._confirmed = asyncio.Event()

    def send(self, item: bytes | str) -> None:
        if not (socket := self._socket):
            return
        is_open = socket.state is State.OPEN and not socket.transport.is_closing()
        if is_open and self._outgoing.empty() and not socket.transport.get_write_buffer_size():
            broadcast([socket], item)  # The library's one way to send without a turn of the loop.
        else:
            self._outgoing.put_nowait(item)
        self._unconfirmed_bytes += len(item) if isinstance(item, bytes) else 0

    def resize(self, size: Size) -> None:
        self._size = size
        if not self._remote.read_only:
            self.send(json.dumps({"type": "resize", **size._asdict()}))

    def ask_for_scrollback(self) -> None:
        self.send(json.dumps({"type": "scrollback"}))

    def reconnect(self) -> None:
        if self._socket:
            self._socket.transport.abort()

    async def flush(self) -> None:
        """Returns once the server has all that was sent, or the link is lost."""
        await self._outgoing.join()
        if self._socket and self._unconfirmed_bytes > _KEPT_INPUT_BYTES:
            # The gateway answers a ping; the worker answers this, once it has read all before it.
            self._confirmed.clear()
            self.ask_for_scrollback()
            await self._confirmed.wait()
            self._unconfirmed_bytes = 0
        if self._socket:
            with contextlib.suppress(ConnectionClosed):
                await (await self._socket.ping())

    async def run(self) -> int:
        """Gives the program's exit status."""
        delay, renew = _FIRST_RETRY_SECONDS, False
        while True:
            self._attached, code = False, 0
            try:
                access = await self._remote.access(renew=renew)
                async with connected(access, self._path()) as socket:
                    return await self._converse(socket)
            except ConnectionClosed as closed:
                code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (0, "")
                self._raise_if_final(code, reason, token_is_new=renew and not self._attached)
                renew = code == _NOT_AUTHORISED
                if renew and not self._attached:
                    continue  # The token expired while it lay unused, which is no outage.
            except (OSError, WebSocketException, UnreachableError) as error:
                reason = str(error)
            self._may_wake = False
            if code == _ASLEEP:
                self._remote.awake.clear()
            self._listener.lost(reason, dropped_input=self._drop_outgoing())
            await self._remote.awake.wait()
            delay = _FIRST_RETRY_SECONDS if self._attached else delay
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)

    def _drop_outgoing(self) -> bool:
        had_input = False
        while not self._outgoing.empty():
            had_input |= isinstance(self._outgoing.get_nowait(), bytes)
            self._outgoing.task_done()
        return had_input

    def _path(self) -> str:
        name, read_only = quote(self._session, safe=""), json.dumps(self._remote.read_only)
        wake = json.dumps(self._may_wake)
        return f"/v1/terminal/{name}?readOnly={read_only}&paced=true&news=true&wake={wake}"

    def _raise_if_final(self, code: int, reason: str, *, token_is_new: bool) -> None:
        if code == _NOT_AUTHORISED and token_is_new:
            raise OnggiError(f"The server refused the terminal ({reason}). Try `onggi login`.")
        if code in (_FINISHED, _GONE):
            raise (SessionGoneError if code == _FINISHED else OnggiError)(
                f"Cannot show session {self._session}: {reason}. "
                "`onggi remote-sessions` lists what is running."
            )

    async def _converse(self, socket: ClientConnection) -> int:
        self._socket, shown, reported = socket, 0, 0
        sender = asyncio.create_task(self._send_all(socket))
        if self._size:
            self.resize(self._size)
        try:
            while True:
                if isinstance(frame := await socket.recv(), bytes):
                    await self._show(frame)
                    shown += len(frame)
                    if shown - reported >= _REPORT_BYTES:
                        self.send(json.dumps({"type": "shown", "bytes": shown}))
                        reported = shown
                elif (code := self._hear(frame)) is not None:
                    return code
        finally:
            self._socket = None
            self._confirmed.set()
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
                self._listener.repainting(clamped(cols, rows))
            case {"type": "painted", "scrollback": bool(scrollback)}:
                self._attached = True
                if scrollback:
                    self._confirmed.set()
                self._listener.painted(scrollback=scrollback)
            case {"type": "changed"}:
                self._listener.listing_changed()
            case {"type": "exit", "code": int(code)}:
                return code if 0 <= code <= 255 else 1
        return None

    async def _send_all(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                item = await self._outgoing.get()
                try:
                    await socket.send(item)
                finally:
                    self._outgoing.task_done()


@contextlib.asynccontextmanager
async def connected(access: Access, path: str) -> AsyncIterator[ClientConnection]:
    with contextlib.ExitStack() as stack:
        unix = access.unix_socket
        address = stack.enter_context(short_address(unix)) if unix else None
        socket = await open_socket(
            access.socket_url(path),
            access.token,
            address,
            max_size=MAX_FRAME_BYTES,
            max_queue=4,
            ping_interval=5,
            ping_timeout=15,
            close_timeout=0.5,
            logger=_silent,
        )
    socket.transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
    try:
        yield socket
    finally:
        # A close waits for the input before it, which a program may never read.
        # Not wait_for, which before Python 3.12 can swallow this task's cancellation.
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await socket.close()
        finally:
            socket.transport.abort()
