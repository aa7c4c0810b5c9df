"""The credentials that the stock client sends all end at the broker."""

import base64

import pytest

from tests.support.api import StockClient
from tests.support.controllers import controller_url, new_key
from tests.support.laptop import embedded_laptop
from tests.support.mocks import HttpsMock
from tests.support.private_git import PrivateGitMock

MODEL_HOST = "model.protocol.test"


@pytest.fixture(scope="module")
def laptop(network, tmp_path_factory):
    laptop = embedded_laptop(tmp_path_factory.mktemp("laptop"), network)
    laptop.env["ONGGI_MODEL_HOST"] = MODEL_HOST
    yield laptop
    laptop.close()


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def held(owner, workspace):
    listed = owner.http.get("/v1/secrets").json()["items"]
    return {each["name"]: each for each in listed if each["workspace"] == workspace}


def sh(laptop, owner, workspace, script, **options):
    login = {"ONGGI_ENDPOINT": owner.url, "ONGGI_API_KEY": owner.key}
    return laptop.sh(workspace, script, env=login, **options)


def clone(owner, workspace, name, host, path="team/jar.git"):
    git = {"repo": f"git@{host.name}:{path}", "targetDirectory": ""}
    return owner.start_session(workspace, name, details={"git": git}).status_code


def test_a_secret_and_an_identity_make_a_git_login(owner, workspace, network, tmp_path):
    def put(value):
        secret = {"name": "git-token-stock", "value": encoded(value)}
        owner.worker("PUT", workspace, "secrets", json=secret).raise_for_status()

    with PrivateGitMock(network, "stock.protocol.test", tmp_path) as host:
        route = f"gitidentity/{host.name}"
        login = {"user": "oauth2", "secretRef": "git-token-stock"}
        put("FAKE-expired")
        owner.worker("POST", workspace, route, json=login).raise_for_status()
        assert clone(owner, workspace, "a", host) == 502
        put(host.token + "\n")
        assert clone(owner, workspace, "a", host) == 201
        owner.worker("DELETE", workspace, route).raise_for_status()
        assert clone(owner, workspace, "b", host) == 502
        owner.worker("PUT", workspace, route, json=login).raise_for_status()
        assert clone(owner, workspace, "b", host) == 201
        owner.worker("DELETE", workspace, "secrets/git-token-stock").raise_for_status()
        assert clone(owner, workspace, "c", host) == 502


@pytest.mark.parametrize("value", ["FAKE!", encoded("FAKE\r\nX: y"), encoded("FAKE김"), "", 7])
def test_a_bad_value_is_refused_and_not_repeated(owner, workspace, value):
    reply = owner.worker("PUT", workspace, "secrets", json={"name": "bad", "value": value})
    assert (reply.status_code, "FAKE" in reply.text) == (400, False)


def test_an_upserts_git_token_goes_to_the_first_host_that_is_cloned(owner, network, tmp_path):
    with (
        PrivateGitMock(network, "first.protocol.test", tmp_path / "1") as first,
        PrivateGitMock(network, "second.protocol.test", tmp_path / "2") as second,
    ):
        workspace = owner.create(options={"gitToken": first.token})
        assert clone(owner, workspace, "a", first, "misspelt") == 502
        assert owner.worker("GET", workspace, "gitidentity").json() == []
        assert clone(owner, workspace, "a", first) == 201
        assert clone(owner, workspace, "b", second) == 502
        assert {request.headers["Authorization"] for request in second.requests} == {None}


def test_a_model_key_is_brokered_and_a_repeat_writes_nothing(laptop, owner, network, tmp_path):
    workspace = owner.create(options={"agentApiKey": "FAKE-1"})
    ask = f'curl -sSo /dev/null -H "X-Key: $KIMCHI_API_KEY" https://{MODEL_HOST}; env'
    with HttpsMock(network, MODEL_HOST, tmp_path, trusted=True) as model:
        environment = sh(laptop, owner, workspace, ask)
        assert "KIMCHI_API_KEY=onggi_placeholder_" in environment
        assert "FAKE" not in environment
        before = held(owner, workspace)
        for options in ({"agentApiKey": "FAKE-1"}, {"agentApiKey": ""}, {}):
            owner.upsert(workspace, options=options).raise_for_status()
        assert held(owner, workspace) == before
        owner.upsert(workspace, options={"agentApiKey": "FAKE-2"}).raise_for_status()
        sh(laptop, owner, workspace, ask)
    assert [request.headers["X-Key"] for request in model.requests] == ["FAKE-1", "FAKE-2"]


def test_a_key_that_onggi_issued_never_becomes_a_model_key(laptop, owner, workspace):
    revoked = new_key(laptop, "gone")
    laptop.run("admin", "key", "revoke", revoked["id"])
    for key in (owner.key, revoked["key"], f" {owner.key}\n"):
        owner.upsert(workspace, options={"agentApiKey": key}).raise_for_status()
        assert "KIMCHI_API_KEY" not in held(owner, workspace)


def test_an_upsert_keeps_a_model_key_that_the_user_set(owner, workspace):
    mine, scope = {"value": "FAKE-mine", "hosts": ["mine.test"]}, {"workspace": workspace}
    owner.http.put("/v1/secrets/KIMCHI_API_KEY", json=mine, params=scope).raise_for_status()
    before = held(owner, workspace)
    owner.upsert(workspace, options={"agentApiKey": "FAKE-other"}).raise_for_status()
    assert held(owner, workspace) == before
    owner.http.delete("/v1/secrets/KIMCHI_API_KEY", params=scope).raise_for_status()


def test_no_credential_wakes_a_workspace(network, tmp_path):
    laptop = embedded_laptop(tmp_path, network)
    try:
        key = new_key(laptop, "sleeper")["key"]
        with network.entered():
            workspace = StockClient(controller_url(laptop), key).create()
            laptop.run("down")
            client = StockClient(controller_url(laptop), key)
            options = {"agentApiKey": "FAKE-1", "gitToken": "FAKE-2"}
            client.upsert(workspace, options=options).raise_for_status()
            secret = {"name": "s", "value": encoded("FAKE-3")}
            client.worker("PUT", workspace, "secrets", json=secret).raise_for_status()
            login = {"user": "oauth2", "secretRef": "s"}
            client.worker("PUT", workspace, "gitidentity/git.test", json=login).raise_for_status()
            assert client.record(workspace).json()["status"] == "SUSPENDED"
            assert held(client, workspace)["KIMCHI_API_KEY"]["hosts"] == ["llm.kimchi.dev"]
    finally:
        laptop.close()
