"""What a teammate cannot bring about, and how their access ends, with a real sandbox."""

import contextlib
import json
import uuid

import pytest
from websockets.exceptions import ConnectionClosed

from onggi_worker.sessions.calls import MAX_VIEWERS
from tests.support.api import PREFIX, bearer, read_until


@pytest.fixture(scope="module")
def mate(client_for):
    return client_for("mate")


def share(owner, workspace, *, read_only):
    path = f"/v1/workspaces/{workspace}/shares/mate"
    owner.http.put(path, json={"readOnly": read_only}).raise_for_status()


def ending(socket):
    try:
        while True:
            socket.recv(60)
    except ConnectionClosed as closed:
        return closed.rcvd.code


def held(client, workspace):
    listed = client.http.get("/v1/secrets").json()["items"]
    return {each["name"] for each in listed if each["workspace"] == workspace}


def test_a_guest_opens_no_host_and_steers_no_credential(owner, mate, workspace):
    def in_force():
        identities = owner.worker("GET", workspace, "gitidentity").json()
        return owner.http.get(f"/v1/workspaces/{workspace}/egress").json(), identities

    owner.upsert(workspace, options={"gitToken": "the owner's"}).raise_for_status()
    share(owner, workspace, read_only=False)
    before = in_force()
    mate.start_session(workspace, "theirs", modelHosts=["model.test"]).raise_for_status()
    clone = {"agentMode": "PTY", "cwd": "/home/sandbox/c"}
    clone["details"] = {"git": {"repo": "https://git.test/app.git"}}
    assert mate.worker("POST", workspace, "clone", json=clone).is_error
    run = {"workspace": workspace, "prompt": "", "command": ["true"], "remove": True}
    assert mate.http.put(f"/v1/runs/{uuid.uuid4()}", json=run).status_code == 403
    assert mate.upsert(workspace, options={"agentApiKey": "theirs"}).status_code == 403
    assert mate.http.get(mate.workspaces).json()["items"] == []
    assert (in_force(), held(owner, workspace)) == (before, {"git-token"})


@pytest.mark.parametrize("by", ["share", "token"])
def test_a_watcher_cannot_type_or_resize(owner, mate, workspace, by):
    share(owner, workspace, read_only=by == "share")
    wanted = {"workspaceId": workspace, "readOnly": by == "token"}
    token = mate.http.post(f"{PREFIX}/workspace-tokens:exchange", json=wanted).json()["token"]
    with (
        owner.socket(workspace, "v1/terminal/first") as typing,
        mate.socket(workspace, "v1/terminal/first", token) as watching,
    ):
        watching.send(b"touch ~/typed\n")
        watching.send(json.dumps({"type": "resize", "cols": 33, "rows": 11}))
        typing.send(f"echo {by}-$((1+1))\n".encode())
        read_until(watching, f"{by}-2".encode())
        typing.send(f"[ ! -e ~/typed -a $(tput cols) != 33 ]; echo {by}=$?.\n".encode())
        read_until(watching, f"{by}=0.".encode())
    wake = mate.http.get(f"/w/{workspace}/api/startupcompletedz", headers=bearer(token))
    assert wake.status_code == 403


def test_a_watcher_cannot_shut_the_owner_out(owner, mate, workspace):
    share(owner, workspace, read_only=True)
    owner.start_session(workspace, "crowded").raise_for_status()
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_VIEWERS):
            watching = stack.enter_context(mate.socket(workspace, "v1/terminal/crowded"))
            with contextlib.suppress(ConnectionClosed):
                watching.recv(60)
        with owner.socket(workspace, "v1/terminal/crowded") as typing:
            typing.send(b"echo in-$((1+2))\n")
            read_until(typing, b"in-3")


def test_a_downgrade_and_a_revocation_end_open_sockets(owner, mate, workspace):
    share(owner, workspace, read_only=False)
    routes = ("ssh", "v1/terminal/first", "v1/terminal/first?readOnly=true")
    with contextlib.ExitStack() as stack:
        ssh, typing, watching = (stack.enter_context(mate.socket(workspace, r)) for r in routes)
        for socket in (ssh, typing, watching):
            socket.recv(60)
        share(owner, workspace, read_only=True)
        assert (ending(ssh), ending(typing)) == (4001, 4001)
        with owner.socket(workspace, "v1/terminal/first") as owners:
            owners.send(b"echo still-$((2+2))\n")
            read_until(watching, b"still-4")
        owner.http.delete(f"/v1/workspaces/{workspace}/shares/mate").raise_for_status()
        assert ending(watching) == 4001


def test_a_key_revoked_by_another_process_ends_its_socket(client_for, owner, workspace, laptop):
    second = client_for("owner")
    with second.socket(workspace, "v1/terminal/first") as socket:
        socket.recv(60)
        laptop.run("admin", "key", "revoke", second.key.split("_")[1])
        assert ending(socket) == 4001


def test_a_handed_workspace_takes_no_key_until_its_new_owner_opens_it(owner, mate):
    given = owner.create(options={"agentApiKey": "the old owner's"})
    owner.start_session(given, "first").raise_for_status()
    with owner.socket(given, "v1/terminal/first") as socket:
        socket.recv(60)
        reply = owner.http.post(f"/v1/workspaces/{given}:transfer", json={"user": "mate"})
        assert (reply.json()["owner"], ending(socket)) == ("mate", 4001)
    mate.upsert(given, options={"agentApiKey": "the new owner's"}).raise_for_status()
    assert held(owner, given) == held(mate, given) == set()
    with mate.socket(given, "v1/terminal/first") as socket:
        socket.recv(60)
    mate.upsert(given, options={"agentApiKey": "the new owner's"}).raise_for_status()
    assert held(mate, given) == {"KIMCHI_API_KEY"}


def test_a_workspace_has_32_watchers_at_most_and_its_owner_is_not_one(owner, mate):
    workspace = owner.create()
    share(owner, workspace, read_only=True)
    for name in ("a", "b"):
        owner.start_session(workspace, name, command=["cat"]).raise_for_status()
    with contextlib.ExitStack() as stack:
        for name in "ab" * 16:
            stack.enter_context(mate.socket(workspace, f"v1/terminal/{name}")).recv(60)
        with pytest.raises(ConnectionClosed, match=r"4004.* has 32 watchers"):
            stack.enter_context(mate.socket(workspace, "v1/terminal/a")).recv(60)
        stack.enter_context(owner.socket(workspace, "v1/terminal/a")).recv(60)
    owner.http.delete(f"/v1/workspaces/{workspace}").raise_for_status()
