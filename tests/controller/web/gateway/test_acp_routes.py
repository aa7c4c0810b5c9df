"""An ACP session through the gateway, as a cloud agent's client sees it."""

import json
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support import acp_agent
from tests.support.waiting import eventually

AGENT = ["python3", "-c", Path(acp_agent.__file__).read_text()]


def send(socket, number, method, **params):
    socket.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))


def receive(socket):
    return json.loads(socket.recv(60))


def closing(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(60)
    return closed.value.rcvd


def acp_session(owner, workspace, name):
    """A slow worker makes it a 503, on which a client asks again."""

    def answer():
        reply = owner.worker("GET", workspace, f"session/{name}")
        return reply.status_code != 503 and reply.raise_for_status().json()

    return eventually(answer)


def test_a_turn_from_its_prompt_to_its_collection(owner, workspace):
    def state():
        session = acp_session(owner, workspace, "acp-1")
        return session["alive"], session["agentRunning"], bool(session["finishedAt"])

    owner.start_session(workspace, "acp-1", agentMode="ACP", command=AGENT).raise_for_status()
    assert "acp-1" in owner.worker("GET", workspace, "session").json()
    assert "acp-1" not in owner.http.get(f"/v1/workspaces/{workspace}").text
    with owner.socket(workspace, "v1/terminal/acp-1") as terminal:
        assert "ACP session" in closing(terminal).reason

    with owner.socket(workspace, "session/acp-1/connect") as first:
        send(first, 0, "session/new", cwd="/x")
        session = receive(first)["result"]["sessionId"]
        prompt = [{"type": "text", "text": "huge 3000000\nwait go"}]
        send(first, 1, "session/prompt", sessionId=session, prompt=prompt)
        assert receive(first)["params"]["update"]["content"]["text"] == "é" * 3000000
        receive(first)
        with owner.socket(workspace, "session/acp-1/connect") as second:
            assert closing(first).code == 4002
            for piece in (b'{"id": 1, "method"', b': "initialize"}\n'):
                second.send(piece)
            assert receive(second)["id"] == 1
            assert state() == (True, True, False)
            owner.start_session(workspace, "go", command=["touch", "../acp-1/go"])
            assert receive(second)["id"] > 1
            assert state() == (True, False, True)
            send(second, 2, "session/prompt", sessionId=session, prompt=[{"text": "die"}])
            assert "status 3" in receive(second)["error"]["message"]
            assert closing(second).code == 1012
    assert state() == (False, False, True)

    with owner.socket(workspace, "session/acp-1/connect") as third:
        send(third, 0, "session/load", sessionId=session, cwd="/x")
        while "id" not in receive(third):
            pass
        send(third, 1, "session/prompt", sessionId=session, prompt=[{"text": "stop end_turn"}])
        assert "result" in receive(third)
        assert state() == (True, False, False)
        assert owner.worker("DELETE", workspace, "session/acp-1").is_success
        assert closing(third).code == 4003
    assert owner.worker("GET", workspace, "session/acp-1").status_code == 404
    owner.start_session(workspace, "kept", command=["ls", "../acp-1/go"])
    eventually(lambda: owner.worker("GET", workspace, "session/kept").json()["exitCode"] == 0)


def test_a_request_with_a_size_and_no_command_is_a_plain_shell(owner, workspace):
    owner.start_session(workspace, "sized", cols=200, rows=24).raise_for_status()
    with owner.socket(workspace, "session/sized/connect") as terminal:
        terminal.send("echo $((6 * 7))x\r")
        seen = b""
        while b"42x" not in seen:
            seen += terminal.recv(60, decode=False)
    assert b"kimchi" not in seen
