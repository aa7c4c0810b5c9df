"""Every route and socket, tried by those who must not get in."""

import itertools
import re
import time
import uuid

import httpx
import jwt
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from onggi_controller.server_secret import derive
from tests.support.api import PREFIX, StockClient, bearer
from tests.support.controllers import new_key

SOURCES = itertools.count(1)
SOCKETS = ["ssh", "session/first/connect", "v1/terminal/first", "v1/questions"]
# Valid for every route that takes a body, so that only access can be the cause of a refusal.
BODY = {"name": "taken", "description": "taken", "user": {}, "hosts": [], "entry": "a.test"}


@pytest.fixture(scope="module")
def routes(owner, workspace):
    values = {"workspace_id": workspace, "organization_id": owner.owner["organizationId"]}
    values |= {"name": "first", "host": "git.test", "ref": "ab"}
    values |= {"run_id": uuid.uuid4(), "key_id": uuid.uuid4(), "snapshot_id": uuid.uuid4()}
    paths = owner.http.get("/openapi.json").json()["paths"]
    del paths["/healthz"], paths["/readyz"]  # probes, open to all
    return [(method, path.format(**values)) for path in paths for method in paths[path]]


@pytest.fixture(scope="module")
def strangers(client_for):
    return [client_for("colleague"), client_for("owner", "--org", "elsewhere")]


def statuses(owner, routes, credential):
    def status(method, path):
        # Each from an address of its own, or the limit on failed logins would answer.
        source = "127.9.{}.{}".format(*divmod(next(SOURCES), 256))
        transport = httpx.HTTPTransport(local_address=source, verify=False)
        with httpx.Client(base_url=owner.url, transport=transport, timeout=120) as http:
            return http.request(method, path, json=BODY, headers=bearer(credential)).status_code

    return {status(*route) for route in routes}


def assert_sockets_refuse(owner, workspace, token):
    for route in SOCKETS:
        with (
            pytest.raises((InvalidStatus, ConnectionClosed)) as refusal,
            owner.socket(workspace, route, token) as socket,
        ):
            socket.recv(60)
        if refusal.type is InvalidStatus:
            assert refusal.value.response.status_code == 401
        else:
            assert refusal.value.rcvd.code == 4001


def test_nothing_answers_without_a_valid_credential(owner, workspace, routes):
    assert len(routes) > 25
    assert statuses(owner, routes, "onggi_made_up") == {401}
    assert_sockets_refuse(owner, workspace, "made-up")


def test_another_users_key_opens_nothing(owner, workspace, routes, strangers):
    theirs = [route for route in routes if workspace in route[1]]
    for stranger in strangers:
        assert statuses(owner, theirs, stranger.key) <= {401, 403, 404, 409}
        exchange = {"workspaceId": workspace}
        assert (
            stranger.http.post(f"{PREFIX}/workspace-tokens:exchange", json=exchange).status_code
            == 404
        )
        assert (
            stranger.http.get("/v1/workspaces:find", params={"ref": workspace}).status_code == 404
        )
        assert workspace not in stranger.http.get("/v1/workspaces").text
        assert workspace not in stranger.http.get(stranger.workspaces).text
    record = owner.record(workspace).json()
    assert (record["description"], record["status"]) == ("made", "ACTIVE")


def test_a_token_opens_only_its_own_workspace(owner, workspace, routes):
    token = owner.token(owner.create())
    assert statuses(owner, routes, token) == {401}
    assert_sockets_refuse(owner, workspace, token)


def test_an_expired_or_unsigned_token_is_refused(laptop, owner, workspace):
    claims = jwt.decode(owner.token(workspace), options={"verify_signature": False})
    secret = derive((laptop.state / "secret.key").read_bytes(), "tokens")
    route = [("GET", f"/w/{workspace}/api/session")]
    assert statuses(owner, route, jwt.encode(claims, secret)) == {200}
    assert statuses(owner, route, jwt.encode(claims | {"exp": time.time() - 1}, secret)) == {401}
    assert statuses(owner, route, jwt.encode(claims, None, "none")) == {401}


def test_revoking_a_key_ends_its_tokens(laptop, owner, workspace, routes):
    key = new_key(laptop, "owner")
    token = StockClient(owner.url, key["key"]).token(workspace)
    laptop.run("admin", "key", "revoke", key["id"])
    assert statuses(owner, routes, key["key"]) == statuses(owner, routes, token) == {401}
    assert_sockets_refuse(owner, workspace, token)
    (listed,) = [each for each in laptop.json("admin", "key", "list") if each["id"] == key["id"]]
    assert listed["revoked"]


def test_only_the_local_user_can_stop_the_controller(owner):
    assert owner.http.post("/v1/controller:down").status_code == 403


def test_no_key_is_stored_or_logged(laptop, owner):
    secret = re.fullmatch(r"onggi_\w+_(\w{64})", owner.key)[1]
    files = [*laptop.state.glob("store.sqlite*"), laptop.state / "controller.log"]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    assert secret not in laptop.run("admin", "key", "list").stdout
