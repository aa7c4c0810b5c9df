"""Transcripts of the bridge between an editor and a sandbox that the test speaks for."""

import asyncio
import contextlib
import json

import pytest
from websockets.asyncio.server import unix_serve

from onggi.acp.bridge import Bridge, OpenProject
from onggi.acp.messages import encode
from onggi.acp.paths import Paths
from onggi.acp.translation import CANCELLED, message_chunk, text
from onggi.connection.access import Access
from onggi_common.channel.socket_paths import short_address

ASKING = {
    "sessionId": "s",
    "toolCall": {"toolCallId": "1", "locations": [{"path": "/there/a"}]},
    "options": [{"optionId": kind, "kind": kind} for kind in ("allow_always", "allow_once")],
}
DONE = {"stopReason": "end_turn"}


class Stage:
    def __init__(self, address, yolo):
        self.address, self.tasks = address, []
        self.shown, self.sockets = asyncio.Queue(), asyncio.Queue()
        self.bridge = Bridge(self, self.shown.put_nowait, yolo=yolo)

    async def open(self, cwd):
        return OpenProject("jar", Paths("/here", "/there", "/there"))

    async def refresh(self):
        pass

    async def locate_session(self, restart):
        return Access("w", "http://localhost/w/w", "token", self.address), "acp"

    async def accept(self, socket):
        self.sockets.put_nowait(socket)
        await socket.wait_closed()

    def editor(self, **message):
        self.tasks.append(asyncio.create_task(self.bridge.from_editor(encode(message))))

    async def agent(self, **message):
        await self.socket.send(json.dumps(message))

    async def update(self, update):
        await self.agent(method="session/update", params={"sessionId": "s", "update": update})

    async def received(self, method=None):
        message = json.loads(await self.socket.recv())
        assert message.get("method") == method
        return message

    async def answer(self, method, **outcome):
        request = await self.received(method)
        await self.agent(id=request["id"], **outcome)
        return request["params"]

    async def greet(self):
        self.socket = await self.sockets.get()
        await self.answer("initialize", result={"agentCapabilities": {"loadSession": True}})

    async def drop(self):
        self.socket.transport.abort()
        await self.greet()

    async def prompt(self):
        params = {"sessionId": "s", "prompt": [text("go")]}
        self.editor(id="turn", method="session/prompt", params=params)

    async def rest_of_turn(self):
        words = ""
        while "id" not in (message := await self.shown.get()):
            words += message["params"]["update"]["content"]["text"]
        return words, message.get("result") or message["error"]


@pytest.fixture
def play(tmp_path):
    @contextlib.asynccontextmanager
    async def staged(yolo):
        stage = Stage(tmp_path / "socket", yolo)
        with short_address(stage.address) as address:
            async with asyncio.timeout(60), unix_serve(stage.accept, address):
                stage.editor(id=0, method="session/new", params={"cwd": "/here"})
                await stage.greet()
                await stage.answer("session/new", result={"sessionId": "s"})
                await stage.update(message_chunk("welcome"))
                assert await stage.shown.get() == {"id": 0, "result": {"sessionId": "s"}}
                assert (await stage.shown.get())["params"]["update"] == message_chunk("welcome")
                await stage.prompt()
                stage.turn = await stage.received("session/prompt")
                yield stage

    async def run(script, yolo):
        async with staged(yolo) as stage:
            await script(stage)

    return lambda script, yolo=False: asyncio.run(run(script, yolo))


def test_a_sandbox_reaches_no_local_file_terminal_or_mcp_server(play):
    async def script(stage):
        files = ("fs/read_text_file", "fs/write_text_file")
        for method in (*files, "terminal/create", "mcp/message", "elicitation/create", "_other"):
            await stage.agent(method=method, params={"path": "/here/a"})
            await stage.agent(id=7, method=method, params={"path": "/here/a"})
            assert (await stage.received())["error"]["code"] == -32601
        await stage.socket.send("not JSON")
        await stage.agent(id="turn", result={"stopReason": "forged"})
        await stage.agent(id=stage.turn["id"], result=DONE)
        assert await stage.shown.get() == {"id": "turn", "result": DONE}

    play(script)


@pytest.mark.parametrize("how", ["error", "cancel", "nonsense"])
def test_a_permission_request_that_nobody_answers_is_cancelled(play, how):
    async def script(stage):
        await stage.agent(id="q", method="session/request_permission", params=ASKING)
        question = await stage.shown.get()
        assert question["params"]["toolCall"]["locations"] == [{"path": "/here/a"}]
        if how == "cancel":
            stage.editor(method="session/cancel", params={"sessionId": "s"})
            await stage.received("session/cancel")
        else:
            stage.editor(id=question["id"], **{"error" if how == "error" else "result": {}})
        assert await stage.received() == {"jsonrpc": "2.0", "id": "q", "result": CANCELLED}

    play(script)


def test_yolo_gives_the_narrowest_yes_without_asking(play):
    async def script(stage):
        await stage.agent(id="q", method="session/request_permission", params=ASKING)
        assert (await stage.received())["result"]["outcome"]["optionId"] == "allow_once"
        assert stage.shown.empty()

    play(script, yolo=True)


@pytest.mark.parametrize("replayed", [True, False])
def test_an_answer_is_completed_after_a_drop_or_the_gap_is_named(play, replayed):
    async def script(stage):
        await stage.update(message_chunk("one "))
        assert (await stage.shown.get())["params"]["update"] == message_chunk("one ")
        await stage.drop()
        await stage.update(message_chunk("three"))
        asked = await stage.answer("_onggi/await_turn", result={"stopReason": "max_tokens"})
        assert asked == {"turn": stage.turn["params"]["_meta"]["onggi/turn"]}
        load = await stage.received("session/load")
        user = {"sessionUpdate": "user_message_chunk", "content": text("go")}
        for update in [user, message_chunk("old"), user, message_chunk("one two three")] * replayed:
            await stage.update(update)
        await stage.agent(id=load["id"], result={})
        words, result = await stage.rest_of_turn()
        assert result == {"stopReason": "max_tokens"}
        assert words.startswith("two three") if replayed else "missing.\n\nthree" in words

    play(script)


def test_a_prompt_that_never_arrived_is_sent_again_with_the_chosen_mode(play):
    async def script(stage):
        mode = {"sessionId": "s", "modeId": "plan"}
        stage.editor(id=1, method="session/set_mode", params=mode)
        await stage.answer("session/set_mode", result={})
        assert await stage.shown.get() == {"id": 1, "result": {}}
        await stage.drop()
        await stage.answer("_onggi/await_turn", error={"code": -32002, "message": "unknown"})
        await stage.answer("session/load", result={})
        assert await stage.answer("session/set_mode", result={}) == mode
        assert await stage.answer("session/prompt", result=DONE) == stage.turn["params"]
        assert await stage.rest_of_turn() == ("", DONE)

    play(script)


def test_a_turn_that_had_begun_is_never_run_twice(play):
    async def script(stage):
        await stage.update(message_chunk("one"))
        await stage.shown.get()
        await stage.drop()
        await stage.answer("_onggi/await_turn", error={"code": -32002, "message": "unknown"})
        assert "restarted during the turn" in (await stage.rest_of_turn())[1]["message"]

    play(script)
