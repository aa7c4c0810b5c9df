"""What the sockets and listings of sessions do when their workspace hibernates."""

import pytest
from websockets.exceptions import ConnectionClosed

from onggi_controller.store.sessions import MAX_TERMINALS
from tests.controller.web.gateway.test_acp_routes import AGENT, acp_session, receive, send
from tests.support.waiting import eventually


def last_code(socket):
    with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
        while True:
            socket.recv(60)
    return closed.value.rcvd.code


def test_viewers_let_it_sleep_and_a_cut_turn_is_a_failure(owner, workspace):
    def status():
        return owner.http.get(f"/v1/workspaces/{workspace}").json()["status"]

    def turn():
        session = acp_session(owner, workspace, "acp")
        return session["alive"], session["exitCode"]

    owner.start_session(workspace, "main", cols=80).raise_for_status()
    owner.start_session(workspace, "acp", agentMode="ACP", command=AGENT).raise_for_status()
    with (
        owner.socket(workspace, "session/main/connect") as stock,
        owner.socket(workspace, "v1/terminal/main") as plain,
        owner.socket(workspace, "v1/terminal/main?wake=true") as patient,
        owner.socket(workspace, "session/acp/connect") as editor,
    ):
        for each in (stock, plain, patient):
            each.recv(60)
        send(editor, 0, "session/new", cwd="/x")
        session = receive(editor)["result"]["sessionId"]
        prompt = [{"type": "text", "text": "huge 1\nwait never"}]
        send(editor, 1, "session/prompt", sessionId=session, prompt=prompt)
        receive(editor)
        owner.http.post(f"/v1/workspaces/{workspace}:hibernate").raise_for_status()
        assert list(map(last_code, (stock, plain, patient, editor))) == [4003, 4005, 4005, 4003]
    eventually(lambda: status() == "hibernated")
    with owner.socket(workspace, "v1/terminal/main?wake=false") as again:
        assert last_code(again) == 4005
    assert turn() == (False, 137)
    assert status() == "hibernated"

    with owner.socket(workspace, "session/acp/connect") as editor:
        send(editor, 0, "session/load", sessionId=session, cwd="/x")
        while "id" not in (reply := receive(editor)):
            pass
        assert "result" in reply
        assert turn() == (False, 137)
    assert owner.worker("GET", workspace, "session/main").json()["alive"]


def test_an_ended_terminal_gives_way_at_the_limit_and_a_running_one_does_not(owner):
    workspace = owner.create()
    owner.start_session(workspace, "ended", command=["true"]).raise_for_status()
    for number in range(MAX_TERMINALS):
        owner.start_session(workspace, f"s{number}", command=["cat"]).raise_for_status()
    refused = owner.start_session(workspace, "extra", command=["cat"])
    listed = owner.worker("GET", workspace, "session").json()
    owner.http.delete(f"/v1/workspaces/{workspace}").raise_for_status()
    assert (refused.status_code, "64 terminals" in refused.text) == (400, True)
    assert set(listed) == {f"s{number}" for number in range(MAX_TERMINALS)}


def test_a_wake_over_quota_is_refused_and_changes_nothing(laptop, client_for):
    user = client_for("frugal")
    workspace = user.create()
    route = f"/v1/workspaces/{workspace}"
    eventually(lambda: user.http.get(route).json()["status"] == "ready")
    user.http.post(f"{route}:hibernate").raise_for_status()
    eventually(lambda: user.http.get(route).json()["status"] == "hibernated")

    laptop.run("admin", "quota", "set", "--user=frugal", "--cpu=1m")
    for refused in (
        user.http.post(f"{route}:wake"),
        user.worker("GET", workspace, "startupcompletedz"),
        user.start_session(workspace, "tab"),
    ):
        assert (refused.status_code, "0 of 1m CPU" in refused.text) == (429, True)
    assert user.http.get(route).json()["status"] == "hibernated"
    user.http.delete(route).raise_for_status()
