import json
import shlex

import pytest

from tests.support.api import read_until
from tests.support.waiting import eventually


def test_a_new_workspace_becomes_ready_with_no_sessions(owner):
    workspace = owner.create()
    eventually(lambda: owner.worker("GET", workspace, "startupcompletedz").is_success)
    assert owner.worker("GET", workspace, "session").json() == {}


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
