"""Keeps one ACP session going across dropped links and restarts of the agent.

The server discards updates while no client is attached, but it keeps each turn's outcome. So after
a drop, the answer's text is held back until the turn ends, and is then completed from a replay.
"""

import contextlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from onggi.acp import translation
from onggi.acp.link import AgentLink, RpcSocket, SocketDroppedError
from onggi.acp.messages import NOT_FOUND, Json, RpcError
from onggi.ui.reporter import note

CONNECT_SECONDS, _MID_TURN_CONNECT_SECONDS = 10, 900
_GAP = "\n\n[Onggi] The link dropped here, so part of this answer may be missing.\n\n"


@dataclass
class Turn:
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    sent: bool = False
    cancelled: bool = False
    used_tools: bool = False
    shown: list[str] = field(default_factory=list)
    held: list[str] | None = None  # This is the text that has come since the link dropped.


class Conversation:
    def __init__(
        self, link: AgentLink, id: str, cwd: str, show: Callable[[str, Json], None]
    ) -> None:
        self._link, self._id, self._cwd, self._show = link, id, cwd, show
        self._loaded_on = link.current
        self._settings: dict[tuple[str, object], Json] = {}
        self._replay: list[Json] | None = None
        self.turn: Turn | None = None

    def on_update(self, update: Json) -> None:
        if self._replay is not None:
            if update.get("sessionUpdate") == "user_message_chunk":
                self._replay.clear()  # Only the last turn is wanted.
            self._replay.append(update)
            return
        if turn := self.turn:
            turn.used_tools |= translation.may_change_files(update)
            if (words := translation.message_text(update)) is not None:
                if turn.held is not None:
                    turn.held.append(words)
                    return
                turn.shown.append(words)
        self._show(self._id, update)

    async def change(self, method: str, params: Json) -> Json:
        """Sets the mode, the model or an option."""
        socket = await self._link.socket(CONNECT_SECONDS)
        if not (self.turn and self.turn.sent):
            await self._restore(socket)
        result = await socket.call(method, params)
        key = (method, params.get("configId"))
        self._settings.pop(key, None)  # Settings are restored in the order of their last change.
        self._settings[key] = params
        return result

    async def cancel(self) -> None:
        if self.turn:
            self.turn.cancelled = True
            if self._link.current:
                await self._send_cancel(self._link.current)

    async def prompt(self, turn: Turn, params: Json) -> Json:
        wait_seconds = CONNECT_SECONDS
        while True:
            socket = await self._link.socket(wait_seconds)
            try:
                if turn.sent and (result := await self._rejoin(socket, turn)) is not None:
                    return result
                await self._restore(socket)
                if turn.cancelled:
                    return {"stopReason": "cancelled"}
                turn.sent, turn.held = True, None
                marked = params | {"_meta": {"onggi/turn": turn.token}}
                return await socket.call("session/prompt", marked)
            except SocketDroppedError:
                note("The link to the agent dropped; connecting again…")
                wait_seconds = _MID_TURN_CONNECT_SECONDS
                if turn.sent:
                    turn.held = turn.held or []

    async def _rejoin(self, socket: RpcSocket, turn: Turn) -> Json | None:
        """Waits for the outcome of an interrupted turn. Gives None if its prompt never arrived."""
        if turn.cancelled:
            await self._send_cancel(socket)
        try:
            result = await socket.call("_onggi/await_turn", {"turn": turn.token})
        except RpcError as error:
            if error.code == NOT_FOUND and not (turn.shown or turn.held or turn.used_tools):
                return None
            self._say(_GAP + "".join(turn.held or ()))
            if error.code == NOT_FOUND:
                cause = "the workspace restarted during the turn; send the prompt again"
                raise RpcError(NOT_FOUND, cause) from None
            raise
        rest = translation.not_yet_shown("".join(turn.shown), await self._restore(socket))
        self._say(_GAP + "".join(turn.held or ()) if rest is None else rest)
        turn.used_tools = True  # The lost updates may have held tool calls.
        return result

    async def _restore(self, socket: RpcSocket) -> list[Json]:
        """Loads the session and its settings again, since a new socket may lead to a new agent.

        It gives the replay of the last turn, which is not passed to the editor.
        """
        replay: list[Json] = []
        if self._loaded_on is socket or not self._link.capabilities.get("loadSession"):
            return replay
        self._replay = replay
        try:
            # If the agent has lost the session, it says so to the request that follows.
            with contextlib.suppress(RpcError):
                session = {"sessionId": self._id, "cwd": self._cwd, "mcpServers": []}
                await socket.call("session/load", session)
        finally:
            self._replay = None
        for (method, _), params in list(self._settings.items()):
            await socket.call(method, params)
        self._loaded_on = socket
        return replay

    async def _send_cancel(self, socket: RpcSocket) -> None:
        await socket.send({"method": "session/cancel", "params": {"sessionId": self._id}})

    def _say(self, words: str) -> None:
        if words:
            self._show(self._id, translation.message_chunk(words))
