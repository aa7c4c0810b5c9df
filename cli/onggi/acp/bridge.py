"""Handles each message from the editor or the agent: answers it, passes it on, or refuses it."""

import itertools
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from onggi.acp import messages, translation
from onggi.acp.conversation import CONNECT_SECONDS, Conversation, Turn
from onggi.acp.link import AgentLink, RpcSocket
from onggi.acp.messages import Json, RpcError
from onggi.acp.paths import Paths
from onggi.connection.access import Access
from onggi.errors import OnggiError
from onggi.ui.reporter import note


@dataclass(frozen=True)
class OpenProject:
    workspace: str  # This is the workspace's name.
    paths: Paths


class AsyncProject(Protocol):
    """The calls of `onggi.acp.project.Project`, made off the bridge's event loop."""

    def open(self, cwd: str) -> Awaitable[OpenProject]: ...
    def refresh(self) -> Awaitable[None]: ...
    def locate_session(self, restart: bool) -> Awaitable[tuple[Access, str]]: ...


@dataclass(frozen=True)
class _Question:
    """A permission request that the editor has yet to answer."""

    socket: RpcSocket
    id: object
    session: object


class Bridge:
    def __init__(self, project: AsyncProject, emit: Callable[[Json], None], *, yolo: bool) -> None:
        self._project, self._emit, self._yolo = project, emit, yolo
        self._link = AgentLink(project.locate_session, self._from_agent)
        self._opened: OpenProject
        self._conversations: dict[object, Conversation] = {}
        self._questions: dict[object, _Question] = {}
        self._ids = itertools.count()
        self._told_of_pull = False

    async def from_editor(self, line: bytes) -> None:
        """Call this in a task for each line, since a request returns only once it is answered."""
        try:
            message = messages.decode(line)
        except RpcError as error:
            self._emit({"id": None, "error": error.to_json()})
            return
        match message:
            case {"method": method, "id": id}:
                self._emit({"id": id} | await self._outcome(method, message.get("params")))
            case {"method": "session/cancel", "params": {"sessionId": str(session)}}:
                await self._cancel(session)
            case {"id": id} if question := self._questions.pop(id, None):
                await self._answer(question, _choice(message))

    async def _outcome(self, method: str, params: object) -> Json:
        try:
            return {"result": await self._serve(method, params)}
        except RpcError as error:
            return {"error": error.to_json()}
        except Exception as error:  # Whatever went wrong, the editor must get an answer.
            cause = str(error) if isinstance(error, OnggiError | OSError) else repr(error)
            note(f"error: {cause}")
            return {"error": {"code": messages.INTERNAL_ERROR, "message": cause}}

    async def _serve(self, method: str, given: object) -> object:
        if method == "initialize":
            return translation.initialize_result()
        params = translation.allowed(method, given)
        if "cwd" in params:
            result = await self._open(method, params)
        elif not (conversation := self._conversations.get(params["sessionId"])):
            raise RpcError(messages.NOT_FOUND, "there is no such session; start or load one")
        elif method == "session/prompt":
            result = await self._prompt(conversation, params)
        else:
            result = await conversation.change(method, params)
        return translation.outward(result, self._opened.paths) or {}

    async def _open(self, method: str, params: Json) -> Json:
        self._opened = await self._project.open(params["cwd"])
        params = translation.inward(params, self._opened.paths, {})
        socket = await self._link.socket(CONNECT_SECONDS)
        result = await socket.call(method, params)
        if not isinstance(id := params.get("sessionId", result.get("sessionId")), str):
            raise OnggiError("the agent gave its new session no id; check that it speaks ACP")
        self._conversations[id] = Conversation(self._link, id, params["cwd"], self._show)
        return result

    async def _prompt(self, conversation: Conversation, params: Json) -> Json:
        if conversation.turn:
            raise RpcError(messages.INVALID_REQUEST, "this session has a turn in progress")
        params = translation.inward(params, self._opened.paths, self._link.capabilities)
        turn = conversation.turn = Turn()
        try:
            await self._project.refresh()
            result = await conversation.prompt(turn, params)
        finally:
            conversation.turn = None
        if turn.used_tools and not self._told_of_pull:
            self._told_of_pull = True
            advice = f"\n\n[Onggi] {pull_advice(self._opened.workspace)}"
            self._show(params["sessionId"], translation.message_chunk(advice))
        return result

    async def _cancel(self, session: str) -> None:
        if conversation := self._conversations.get(session):
            await conversation.cancel()
        for question in self._withdraw(lambda each: each.session == session):
            await self._answer(question, translation.CANCELLED)

    async def _from_agent(self, socket: RpcSocket, message: Json) -> None:
        match message:
            case {"method": "session/request_permission", "id": id, "params": dict(params)}:
                await self._ask(_Question(socket, id, params.get("sessionId")), params)
            case {"id": id}:
                cause = "an agent in a sandbox may ask the editor for nothing but permission"
                refusal = RpcError(messages.NO_SUCH_METHOD, cause)
                await socket.send({"id": id, "error": refusal.to_json()})
            case {
                "method": "session/update",
                "params": {"sessionId": str(session), "update": dict(update)},
            }:
                if conversation := self._conversations.get(session):
                    conversation.on_update(update)
                else:  # The session is still being opened.
                    self._show(session, update)

    async def _ask(self, question: _Question, params: Json) -> None:
        known = self._conversations.get(str(question.session))
        shown = translation.outward(params, self._opened.paths)
        if not shown or (known and known.turn and known.turn.cancelled):
            await self._answer(question, translation.CANCELLED)
        elif self._yolo:
            await self._answer(question, translation.approval(params))
        else:
            self._questions[id := next(self._ids)] = question
            self._emit({"id": id, "method": "session/request_permission", "params": shown})
            # The server cancels a client's open questions when its socket drops.
            question.socket.reading.add_done_callback(
                lambda _: self._withdraw(lambda each: each is question)
            )

    def _withdraw(self, unwanted: Callable[[_Question], bool]) -> list[_Question]:
        ids = [id for id, question in self._questions.items() if unwanted(question)]
        for id in ids:
            self._emit({"method": "$/cancel_request", "params": {"requestId": id}})
        return [self._questions.pop(id) for id in ids]

    async def _answer(self, question: _Question, result: object) -> None:
        await question.socket.send({"id": question.id, "result": result})

    def _show(self, session: str, update: Json) -> None:
        if shown := translation.outward(update, self._opened.paths):
            params = {"sessionId": session, "update": shown}
            self._emit({"method": "session/update", "params": params})


def pull_advice(workspace: str) -> str:
    command = f"onggi pull {shlex.quote(workspace)}"
    return f"The agent works in a sandbox. `{command}` brings its changes here."


def _choice(response: Json) -> object:
    """Takes anything but a selected option as a cancellation, so an error never approves."""
    match response:
        case {"result": {"outcome": {"outcome": "selected", "optionId": str(option)}}}:
            return {"outcome": {"outcome": "selected", "optionId": option}}
    return translation.CANCELLED
