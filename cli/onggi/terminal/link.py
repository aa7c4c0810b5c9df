"""The WebSocket to one terminal session, which reconnects for as long as that can help.

Input that cannot be sent is discarded, never saved up: by the time the link is back, the screen
that it was typed at may be gone. The link reports how much output it has shown, and the worker
sends only a little more than that. Only the first attempt to connect may wake the workspace,
because only that one was the user's request.
"""

import asyncio
import contextlib
import json
import time
from typing import Protocol
from urllib.parse import quote

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State

from onggi.connection.reconnect import Drop, Reconnector, connected
from onggi.errors import OnggiError
from onggi.terminal.attachment import Attachment
from onggi_common.protocol import CloseCode
from onggi_common.screen.sizes import Size, clamped

_SLICE_BYTES, _TURN_SECONDS = 2048, 0.005
# This is far below the worker's limit on unreported output, yet large enough that an echoed key
# needs no report.
_REPORT_BYTES = 256
# The worker keeps this much input for a slow program, even if the link then closes.
_KEPT_INPUT_BYTES = 2**19


class SessionGoneError(OnggiError):
    """The workspace exists, but it no longer has this session's screen."""


class LinkListener(Protocol):
    def lost(self, reason: str, *, dropped_input: bool) -> None: ...
    def repainting(self, size: Size) -> None: ...
    def painted(self, *, scrollback: bool) -> None: ...
    def output(self, data: bytes) -> None: ...
    def listing_changed(self) -> None: ...


class SessionLink:
    def __init__(self, attachment: Attachment, session: str, listener: LinkListener) -> None:
        self._attachment = attachment
        self._session = session
        self._listener = listener
        self._size: Size | None = None
        self._outgoing: asyncio.Queue[bytes | str] = asyncio.Queue()
        self._socket: ClientConnection | None = None
        self._reconnector = Reconnector()
        self._may_wake = not attachment.asleep and attachment.workspace.role != "watcher"
        self._next_turn = 0.0
        self._unconfirmed_bytes = 0
        self._confirmed = asyncio.Event()

    def send(self, item: bytes | str) -> None:
        if not (socket := self._socket):
            return
        is_open = socket.state is State.OPEN and not socket.transport.is_closing()
        if is_open and self._outgoing.empty() and not socket.transport.get_write_buffer_size():
            # This is the library's only way to send without waiting for a turn of the loop.
            broadcast([socket], item)
        else:
            self._outgoing.put_nowait(item)
        self._unconfirmed_bytes += len(item) if isinstance(item, bytes) else 0

    def resize(self, size: Size) -> None:
        self._size = size
        if not self._attachment.read_only:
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
            # A ping would reach only the gateway. The worker itself answers this request, once it
            # has read all the input before it.
            self._confirmed.clear()
            self.ask_for_scrollback()
            await self._confirmed.wait()
            self._unconfirmed_bytes = 0
        if self._socket:
            with contextlib.suppress(ConnectionClosed):
                await (await self._socket.ping())

    async def run(self) -> int:
        """Keeps the session attached until its program exits, and gives the exit status."""
        return await self._reconnector.run(self._attach, self._on_drop)

    async def _attach(self) -> int:
        access = await self._attachment.access(renew=self._reconnector.needs_new_token)
        async with connected(access, self._path()) as socket:
            return await self._exchange(socket)

    async def _on_drop(self, drop: Drop) -> None:
        if drop.token_refused:
            raise OnggiError(f"The server refused the terminal ({drop.reason}). Try `onggi login`.")
        if drop.code in (CloseCode.FINISHED, CloseCode.GONE):
            raise (SessionGoneError if drop.code == CloseCode.FINISHED else OnggiError)(
                f"Cannot show session {self._session}: {drop.reason}. "
                "`onggi remote-sessions` lists what is running."
            )
        self._may_wake = False
        if drop.code == CloseCode.ASLEEP:
            self._attachment.awake.clear()
        self._listener.lost(drop.reason, dropped_input=self._discard_outgoing())
        await self._attachment.awake.wait()

    def _discard_outgoing(self) -> bool:
        had_input = False
        while not self._outgoing.empty():
            had_input |= isinstance(self._outgoing.get_nowait(), bytes)
            self._outgoing.task_done()
        return had_input

    def _path(self) -> str:
        name, read_only = quote(self._session, safe=""), json.dumps(self._attachment.read_only)
        wake = json.dumps(self._may_wake)
        return f"/v1/terminal/{name}?readOnly={read_only}&paced=true&news=true&wake={wake}"

    async def _exchange(self, socket: ClientConnection) -> int:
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
                elif (code := self._on_message(frame)) is not None:
                    return code
        finally:
            self._socket = None
            self._confirmed.set()
            sender.cancel()

    async def _show(self, output: bytes) -> None:
        """Feeds output in slices, since a few bytes can take long and must not delay the keys."""
        for start in range(0, len(output), _SLICE_BYTES):
            self._listener.output(output[start : start + _SLICE_BYTES])
            if time.monotonic() > self._next_turn:
                await asyncio.sleep(0)
                self._next_turn = time.monotonic() + _TURN_SECONDS

    def _on_message(self, frame: str) -> int | None:
        try:
            message = json.loads(frame)
        except (ValueError, RecursionError):
            return None
        match message:
            case {"type": "size", "cols": int(cols), "rows": int(rows)}:
                self._listener.repainting(clamped(cols, rows))
            case {"type": "painted", "scrollback": bool(scrollback)}:
                self._reconnector.established = True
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
