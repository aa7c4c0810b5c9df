"""Relays JSON-RPC between one agent process and clients that come and go. It does no I/O.

Each connection numbers its requests from 0, so we give the agent ids of our own. Every request,
from either side, gets a response even if the other side has left.

The relay implements one method itself. A prompt may name its turn in `_meta["onggi/turn"]`. A later
connection can then call `_onggi/await_turn {turn}` to get that prompt's response, at once or when
the turn ends.
"""

import itertools
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from onggi_common.channel.framing import Message

MAX_PENDING = 1024
_FIRST_ORPHAN_ID = 10**9
_PARSE_ERROR, _INVALID, _NO_METHOD, _INTERNAL = -32700, -32600, -32601, -32603
_NOT_FOUND = -32002
_PROMPT, _AWAIT_TURN = "session/prompt", "_onggi/await_turn"
_KEPT_OUTCOMES, _OUTCOME_BYTES = 16, 2**16

Id = int | float | str | None


@dataclass(frozen=True)
class ToAgent:
    line: bytes


@dataclass(frozen=True)
class ToClient:
    line: bytes


Command = ToAgent | ToClient


@dataclass(eq=False)
class _Client:
    capabilities: Any = None
    unused_id: int = _FIRST_ORPHAN_ID

    def offers(self, method: str) -> bool:
        match method.partition("/")[0], method, self.capabilities:
            case (
                ("fs", "fs/read_text_file", {"fs": {"readTextFile": True}})
                | ("fs", "fs/write_text_file", {"fs": {"writeTextFile": True}})
                | ("terminal", _, {"terminal": True})
            ):
                return True
            case "fs" | "terminal", _, _:
                return False
        return True


class _Request(NamedTuple):
    client: _Client
    id: Id
    method: str
    turn: str | None


class Relay:
    def __init__(self, *, finished: bool = False) -> None:
        """`finished` means that an earlier relay served this session, and its state is lost."""
        self._lost_history = finished
        # True when no turn is open, but a client may have missed the end of the last one.
        self.finished = finished
        self._client: _Client | None = None
        self._ids = itertools.count()
        self._requests: dict[Id, _Request] = {}  # Clients' requests, by the id we gave the agent.
        self._agent_requests: dict[Id, str] = {}  # The method of each open request from the agent.
        self._outcomes: dict[str, Message] = {}  # The responses of the latest named turns.

    @property
    def running(self) -> bool:
        return any(each.method == _PROMPT for each in self._requests.values())

    def attach(self) -> list[Command]:
        commands = self.detach()
        self._client = _Client()
        return commands

    def detach(self) -> list[Command]:
        if not self._client:
            return []
        self._client = None
        self._requests = {n: each for n, each in self._requests.items() if each.method == _PROMPT}
        # We notice a dead link late, so the last prompt or its response may have been lost.
        self.finished = not self.running
        questions, self._agent_requests = self._agent_requests, {}
        return [_refusal(number, method) for number, method in questions.items()]

    def from_client(self, line: bytes) -> list[Command]:
        if not self._client or not line.strip():
            return []
        match message := _parsed(line):
            case None:
                return [ToClient(_error(None, _PARSE_ERROR, "that is not a JSON-RPC message"))]
            case {"method": str(method), "id": theirs, "params": {"turn": str(turn)}} if (
                method == _AWAIT_TURN
            ):
                return self._await_turn(self._client, theirs, turn)
            case {"method": str(), "id": _}:
                return self._request(self._client, message)
            case {"method": "$/cancel_request", "params": {"requestId": theirs} as params}:
                return [
                    ToAgent(_line(message | {"params": params | {"requestId": ours}}))
                    for ours, each in self._requests.items()
                    if each.client is self._client and each.id == theirs
                ]
            case {"method": str()}:
                return [ToAgent(line)]
            case {"id": number} if number in self._agent_requests:
                del self._agent_requests[number]
                return [ToAgent(line)]
        return []

    def _request(self, client: _Client, message: Message) -> list[Command]:
        theirs, method = message["id"], message["method"]
        if isinstance(theirs, int):
            client.unused_id = max(client.unused_id, theirs + 1)
        if len(self._requests) >= MAX_PENDING:
            return [ToClient(_error(theirs, _INVALID, f"{MAX_PENDING} requests await the agent"))]
        if method == "initialize" and isinstance(params := message.get("params"), dict):
            client.capabilities = params.get("clientCapabilities")
        if method == _PROMPT:
            self.finished = self._lost_history = False
        self._requests[ours := next(self._ids)] = _Request(client, theirs, method, _turn(message))
        return [ToAgent(_line(message | {"id": ours}))]

    def _await_turn(self, client: _Client, theirs: Id, turn: str) -> list[Command]:
        if turn in self._outcomes:
            return [ToClient(_line(self._outcomes[turn] | {"id": theirs}))]
        for ours, each in self._requests.items():
            if each.turn == turn and each.client is client:
                return [ToClient(_error(theirs, _INVALID, "this connection awaits it already"))]
            if each.turn == turn:
                self._requests[ours] = each._replace(client=client, id=theirs)
                return []
        # If we said that the turn never began, the client would send the prompt again.
        if self._lost_history:
            return [ToClient(_error(theirs, _INTERNAL, "the workspace restarted during the turn"))]
        return [ToClient(_error(theirs, _NOT_FOUND, "no such turn was begun"))]

    def from_agent(self, line: bytes) -> list[Command]:
        match message := _parsed(line) or {}:
            case {"method": str(method), "id": number}:
                room = len(self._agent_requests) < MAX_PENDING
                if not (self._client and self._client.offers(method) and room):
                    return [_refusal(number, method)]
                self._agent_requests[number] = method
                return [ToClient(line.lstrip())]
            case {"method": str()} if self._client:
                return [ToClient(line.lstrip())]
            case {"id": number} if number in self._requests:
                return self._respond(self._requests.pop(number), message)
        return []

    def _respond(self, request: _Request, response: Message) -> list[Command]:
        if request.turn:
            self._outcomes[request.turn] = _brief(response)
            if len(self._outcomes) > _KEPT_OUTCOMES:
                del self._outcomes[next(iter(self._outcomes))]
        if request.client is self._client:
            return [ToClient(_line(response | {"id": request.id}))]
        # Only prompts outlive their client. The next client takes any unexpected response as the
        # end of a turn, so we send one only when no turn is open.
        self.finished = not self.running
        if not (self._client and self.finished):
            return []
        self._client.unused_id += 1
        return [ToClient(_line(response | {"id": self._client.unused_id - 1}))]

    def agent_ended(self, reason: str) -> list[Command]:
        """Fails all open requests, and detaches the client, which a new agent would not know."""
        commands = []
        for ours in list(self._requests):
            commands += self._respond(self._requests.pop(ours), _failure(None, _INTERNAL, reason))
        self._client, self._agent_requests, self.finished = None, {}, True
        return commands


def _parsed(line: bytes) -> Message | None:
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and isinstance(message.get("id"), Id) else None


def _turn(request: Message) -> str | None:
    match request:
        case {"method": "session/prompt", "params": {"_meta": {"onggi/turn": str(turn)}}}:
            return turn
    return None


def _brief(response: Message) -> Message:
    """Returns the response, or a summary if it is too large to keep."""
    if len(_line(response)) <= _OUTCOME_BYTES:
        return response
    match response:
        case {"result": {"stopReason": str(reason)}}:
            return {"jsonrpc": "2.0", "result": {"stopReason": reason[:_OUTCOME_BYTES]}}
    return _failure(None, _INTERNAL, str(response.get("error"))[:_OUTCOME_BYTES])


def _line(message: Message) -> bytes:
    # Half of a surrogate pair is written back as the JSON escape that it arrived as.
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _failure(number: Id, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": text}}


def _error(number: Id, code: int, text: str) -> bytes:
    return _line(_failure(number, code, text))


def _refusal(number: Id, method: str) -> ToAgent:
    if method == "session/request_permission":
        cancelled = {"outcome": {"outcome": "cancelled"}}
        return ToAgent(_line({"jsonrpc": "2.0", "id": number, "result": cancelled}))
    return ToAgent(_error(number, _NO_METHOD, "no attached client offers this"))
