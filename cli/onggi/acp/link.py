"""The socket to the agent's session, made again whenever it is needed and has dropped."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, WebSocketException

from onggi.acp import translation
from onggi.acp.messages import MAX_LINE_BYTES, Json, RpcError, decode, encode, result_of
from onggi.connection.access import Access
from onggi.connection.websocket import open_socket
from onggi.errors import OnggiError, UnreachableError
from onggi_common.channel.socket_paths import short_address

_PIECE_BYTES = 2**20
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 3.0
_ENDED = 4003
_FINAL = {
    4001: "the server refused the workspace's token; try `onggi login`",
    4002: "another client took over the agent's session; send the prompt again",
    _ENDED: "the agent's session or its workspace was ended; send the prompt again",
}

_silent = logging.getLogger(__name__)
_silent.disabled = True


class LinkLostError(UnreachableError):
    """The request may have arrived, or not."""


class Connection:
    """One socket, on which `hear` gets the agent's requests and notifications."""

    def __init__(
        self, socket: ClientConnection, hear: Callable[["Connection", Json], Awaitable[None]]
    ) -> None:
        self._socket, self._hear = socket, hear
        self._ids = itertools.count()
        self._waiting: dict[object, asyncio.Future[Json]] = {}
        self._sending = asyncio.Lock()
        self.reading = asyncio.create_task(self._read())

    @property
    def session_ended(self) -> bool:
        return self._socket.close_code == _ENDED

    async def call(self, method: str, params: Json) -> Json:
        if self.reading.done():
            raise self._loss()
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        await self.send({"id": number, "method": method, "params": params})
        return result_of(await answer)

    async def send(self, message: Json) -> None:
        """On a closed socket this does nothing: the reader tells whoever waits."""
        line = encode(message)
        async with self._sending:
            with contextlib.suppress(ConnectionClosed):
                for start in range(0, len(line), _PIECE_BYTES):
                    await self._socket.send(line[start : start + _PIECE_BYTES])

    async def _read(self) -> None:
        try:
            with contextlib.suppress(ConnectionClosed):
                async for frame in self._socket:
                    with contextlib.suppress(RpcError, RecursionError):
                        await self._receive(decode(frame))
        finally:
            self._socket.transport.abort()
            for answer in self._waiting.values():
                answer.set_exception(self._loss())

    async def _receive(self, message: Json) -> None:
        if "method" in message:
            await self._hear(self, message)
        elif answer := self._waiting.pop(message["id"], None):
            answer.set_result(message)
            await asyncio.sleep(0)  # so that the editor gets it before the updates that follow

    def _loss(self) -> OnggiError:
        if final := _FINAL.get(self._socket.close_code or 0):
            return OnggiError(final)
        cause = self._socket.close_reason or "no reason was given"
        return LinkLostError(f"the link to the agent dropped ({cause}); try again")


class Link:
    def __init__(
        self,
        reach: Callable[[bool], Awaitable[tuple[Access, str]]],
        hear: Callable[[Connection, Json], Awaitable[None]],
    ) -> None:
        """`reach` gives a token and the session's name; told True, it starts a new session."""
        self._reach, self._hear = reach, hear
        self._dialling = asyncio.Lock()
        self.current: Connection | None = None
        self.capabilities: Json = {}

    async def connection(self, patience: float) -> Connection:
        """A greeted one. A server that is away is waited for, up to `patience` seconds."""
        deadline, delay = time.monotonic() + patience, _FIRST_RETRY_SECONDS
        while True:
            try:
                async with self._dialling:
                    if self.current and not self.current.reading.done():
                        return self.current
                    return await self._dial()
            except (OSError, WebSocketException, UnreachableError) as error:
                if time.monotonic() > deadline:
                    raise UnreachableError(f"the agent cannot be reached: {error}") from error
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)

    async def _dial(self) -> Connection:
        access, session = await self._reach(bool(self.current and self.current.session_ended))
        self.current = None
        with contextlib.ExitStack() as stack:
            unix = access.unix_socket
            socket = await open_socket(
                access.socket_url(f"/session/{session}/connect"),
                access.token,
                stack.enter_context(short_address(unix)) if unix else None,
                max_size=MAX_LINE_BYTES,
                max_queue=4,
                ping_interval=5,
                ping_timeout=30,
                logger=_silent,
            )
        connection = self.current = Connection(socket, self._hear)
        try:
            greeting = await connection.call("initialize", translation.greeting_to_agent())
        except RpcError:
            if not self.capabilities:  # an agent that outlived the link may refuse a second one
                socket.transport.abort()
                await connection.reading
                raise
        else:
            offered = greeting.get("agentCapabilities")
            self.capabilities = {"loadSession": False} | (offered if type(offered) is dict else {})
        return connection
