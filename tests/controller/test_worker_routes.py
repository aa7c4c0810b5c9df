import json
import shlex

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.api import read_until
from tests.support.waiting import eventually


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        read_until(socket, b"never printed")
    return closed.value.rcvd.code


def test_a_new_workspace_becomes_ready_with_no_sessions(owner):
    workspace = owner.create()
    eventually(lambda: owner.worker("GET", workspace, "startupcompletedz").is_success)
    assert owner.worker("GET", workspace, "session").json() == {}


def test_a_session_from_start_to_deletion(owner, workspace):
    reply = owner.start_session(workspace, "pty-1", tags={"a": "b"}, yolo=True)
    assert reply.status_code == 201
    assert owner.start_session(workspace, "pty-1").status_code == 409
    session = owner.worker("GET", workspace, "session").json()["pty-1"]
    expected = {"agentMode": "PTY", "cwd": "/home/sandbox/pty-1", "tags": {"a": "b"}, "yolo": True}
    expected |= {"alive": True, "clientConnected": False, "finishedAt": None}
    assert {name: session[name] for name in expected} == expected
    assert owner.worker("GET", workspace, "status").json()["sessionStatus"]["pty-1"]["alive"]

    assert owner.worker("DELETE", workspace, "session/pty-1").is_success
    assert owner.worker("GET", workspace, "session/pty-1").status_code == 404
    owner.start_session(workspace, "look", command=["ls", "-d", "/home/sandbox/pty-1"])
    eventually(lambda: owner.worker("GET", workspace, "session/look").json()["exitCode"] == 0)


def test_the_stock_socket_resizes_types_and_is_taken_over(owner, workspace):
    owner.start_session(workspace, "stock", cwd="/home/sandbox/proj/")
    with owner.socket(workspace, "session/stock/connect") as first:
        first.send(b"\x1b[RESIZE:120;35]")
        first.send(b"echo size $(stty size) in $PWD\n")
        assert b"RESIZE" not in read_until(first, b"size 35 120 in /home/sandbox/proj")
        assert owner.worker("GET", workspace, "session/stock").json()["clientConnected"]
        with owner.socket(workspace, "session/stock/connect") as second:
            read_until(second, b"size 35 120")
            assert close_code(first) == 4002
            second.send(b"exit\n")
            assert close_code(second) == 4003


def test_the_status_says_whether_an_agent_is_in_a_turn(owner, workspace):
    def status():
        reply = owner.worker("GET", workspace, "status").json()
        session = reply["sessionStatus"]["agent"]
        return reply["anyAgentRunning"], session["agentRunning"], session["agentState"]

    def append(*entries):
        folder = "~/.pi/agent/sessions/--home-sandbox-agent--"
        lines = shlex.join(map(json.dumps, entries))
        script = f"mkdir -p {folder}; printf '%s\\n' {lines} >> {folder}/a.jsonl"
        owner.start_session(workspace, entries[-1]["id"], command=["bash", "-c", script])

    owner.start_session(workspace, "agent", agent="pi", command=["bash", "-c", "exec -a pi cat"])
    eventually(lambda: status() == (False, False, "waiting"))
    header = {"type": "session", "version": 3, "id": "a", "cwd": "/home/sandbox/agent"}
    append(header, {"type": "message", "id": "asked", "message": {"role": "user"}})
    eventually(lambda: status() == (True, True, "working"))
    append({"type": "message", "id": "answered", "message": {"role": "assistant"}})
    eventually(lambda: status() == (False, False, "waiting"))


def test_an_unknown_session_is_final(owner, workspace):
    with owner.socket(workspace, "session/absent/connect") as socket:
        assert close_code(socket) == 4003


def test_the_server_drops_a_read_only_viewers_input(owner, workspace):
    owner.start_session(workspace, "watched", command=["cat"])
    with (
        owner.socket(workspace, "v1/terminal/watched?readOnly=true") as watcher,
        owner.socket(workspace, "v1/terminal/watched") as typist,
    ):
        assert json.loads(watcher.recv(60))["type"] == "size"
        watcher.send(b"forbidden\n")
        watcher.ping().wait()
        typist.send(b"allowed\n")
        assert b"forbidden" not in read_until(watcher, b"allowed")


def test_an_uploaded_history_is_kept_with_its_directory_rewritten(owner, workspace):
    history = b'{"type":"session","cwd":"/laptop"}\n' + b'{"line":"kept"}\n' * 200_000
    search = "grep -rl '\"/home/sandbox/moved\"' ~ | xargs grep -c kept"
    owner.start_session(workspace, "moved", history, command=["sh", "-c", search])
    with owner.socket(workspace, "session/moved/connect") as socket:
        assert b"200000" in read_until(socket, b"200000")


def test_a_failed_clone_leaves_the_name_free(owner, workspace):
    details = {"git": {"repo": "http://nowhere.test/r.git", "targetDirectory": ""}}
    failed = owner.start_session(workspace, "retry", details=details)
    assert (failed.status_code, "nowhere.test" in failed.json()["message"]) == (502, True)
    assert owner.start_session(workspace, "retry").status_code == 201


@pytest.mark.parametrize(
    "request_part", [{"cwd": "relative"}, {"agentMode": "RPC"}, {"command": []}]
)
def test_a_malformed_session_is_refused(owner, workspace, request_part):
    reply = owner.start_session(workspace, "bad", **request_part)
    assert (reply.status_code, reply.json()["fieldViolations"][0]["field"]) == (400, *request_part)


def test_a_hosts_git_identity(owner, workspace):
    route, login = "gitidentity/git.test", {"user": "oauth2", "secretRef": "git-token-git_test"}
    identity = {"host": "git.test"} | login
    assert owner.worker("POST", workspace, route, json=login).json() == identity
    assert owner.worker("POST", workspace, route, json=login).status_code == 409
    assert owner.worker("PUT", workspace, route, json=login).json() == identity
    assert owner.worker("GET", workspace, "gitidentity").json() == [identity]
    assert owner.worker("DELETE", workspace, route).is_success
    assert owner.worker("GET", workspace, route).status_code == 404
