"""JSON-RPC with the agent's session, over a WebSocket that is reopened when it is next needed."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from onggi.acp import translation
from onggi.acp.messages import MAX_LINE_BYTES, Json, RpcError, decode, encode, result_of
from onggi.connection.access import Access
from onggi.connection.reconnect import Drop, Reconnector, connect
from onggi.errors import OnggiError, UnreachableError
from onggi_common.protocol import CloseCode

_PIECE_BYTES = 2**20
_PING_TIMEOUT_SECONDS = 30
# No new socket is opened after these until the editor asks for something again.
_FINAL: dict[int | None, str] = {
    CloseCode.UNAUTHENTICATED: "the server refused the workspace's token; try `onggi login`",
    CloseCode.TAKEN_OVER: "another client took over the agent's session; send the prompt again",
    CloseCode.FINISHED: "the agent's session or its workspace was ended; send the prompt again",
}


class SocketDroppedError(UnreachableError):
    """The socket dropped, and the request may or may not have arrived."""


class RpcSocket:
    """JSON-RPC on one socket. `on_message` gets the agent's requests and notifications."""

    def __init__(
        self, socket: ClientConnection, on_message: Callable[["RpcSocket", Json], Awaitable[None]]
    ) -> None:
        self._socket, self._on_message = socket, on_message
        self._ids = itertools.count()
        self._waiting: dict[object, asyncio.Future[Json]] = {}
        self._sending = asyncio.Lock()
        self.reading = asyncio.create_task(self._read())

    @property
    def session_ended(self) -> bool:
        return self._socket.close_code == CloseCode.FINISHED

    async def call(self, method: str, params: Json) -> Json:
        if self.reading.done():
            raise self._loss()
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        await self.send({"id": number, "method": method, "params": params})
        return result_of(await answer)

    async def send(self, message: Json) -> None:
        """Does nothing on a closed socket, since the reading task fails every waiting call."""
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
            await self._on_message(self, message)
        elif answer := self._waiting.pop(message["id"], None):
            answer.set_result(message)
            # This lets the editor get the answer before the updates that follow.
            await asyncio.sleep(0)

    def _loss(self) -> OnggiError:
        if final := _FINAL.get(self._socket.close_code):
            return OnggiError(final)
        cause = self._socket.close_reason or "no reason was given"
        return SocketDroppedError(f"the link to the agent dropped ({cause}); try again")


class AgentLink:
    def __init__(
        self,
        locate_session: Callable[[bool], Awaitable[tuple[Access, str]]],
        on_message: Callable[[RpcSocket, Json], Awaitable[None]],
    ) -> None:
        """`locate_session` gives a token and the session's name. With True, it restarts that."""
        self._locate_session, self._on_message = locate_session, on_message
        self._opening = asyncio.Lock()
        self.current: RpcSocket | None = None
        self.capabilities: Json = {}

    async def socket(self, wait_seconds: float) -> RpcSocket:
        """Gives an initialized socket, and waits up to `wait_seconds` for a server that is away."""
        deadline = time.monotonic() + wait_seconds

        async def give_up_if_late(drop: Drop) -> None:
            if time.monotonic() > deadline:
                raise UnreachableError(f"the agent cannot be reached: {drop.reason}")

        return await Reconnector().run(self._open_or_reuse, give_up_if_late)

    async def _open_or_reuse(self) -> RpcSocket:
        async with self._opening:
            if self.current and not self.current.reading.done():
                return self.current
            return await self._open()

    async def _open(self) -> RpcSocket:
        access, session = await self._locate_session(
            bool(self.current and self.current.session_ended)
        )
        self.current = None
        socket = await connect(
            access,
            f"/session/{session}/connect",
            max_size=MAX_LINE_BYTES,
            ping_timeout=_PING_TIMEOUT_SECONDS,
        )
        rpc = self.current = RpcSocket(socket, self._on_message)
        try:
            result = await rpc.call("initialize", translation.initialize_params())
        except RpcError:
            # An agent that outlived the last socket may refuse a second `initialize`, which is
            # harmless.
            if not self.capabilities:
                socket.transport.abort()
                await rpc.reading
                raise
        else:
            offered = result.get("agentCapabilities")
            self.capabilities = {"loadSession": False} | (offered if type(offered) is dict else {})
        return rpc
