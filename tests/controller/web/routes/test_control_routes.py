import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.api import PREFIX, StockClient, bearer
from tests.support.controllers import controller_url, new_key
from tests.support.waiting import eventually


def test_a_new_workspace_is_listed_at_once_and_becomes_active(client_for):
    client = client_for("newcomer")
    assert client.http.get(client.workspaces).json() == {"items": [], "nextPageCursor": ""}
    workspace = client.create(options={"agentApiKey": "made-up"}, somethingNew=1)
    (record,) = client.http.get(client.workspaces, params={"clientType": "x"}).json()["items"]
    assert (record["id"], record["description"]) == (workspace, "made")
    assert record["uri"] == f"ws{client.url[4:]}/w/{workspace}"
    assert datetime.fromisoformat(record["createTime"]).tzinfo == UTC
    assert "spec" not in record
    eventually(lambda: client.record(workspace).json()["status"] == "ACTIVE")


def test_listing_is_paged(client_for):
    client = client_for("pager")
    made = [client.create() for _ in range(3)]
    first = client.http.get(client.workspaces, params={"page.limit": 2}).json()
    rest = client.http.get(
        client.workspaces, params={"page.cursor": first["nextPageCursor"]}
    ).json()
    assert [each["id"] for each in first["items"] + rest["items"]] == made
    assert rest["nextPageCursor"] == ""


def test_concurrent_upserts_make_one_workspace(client_for):
    client, workspace = client_for("racer"), str(uuid.uuid4())
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: client.upsert(workspace, description="x"), range(6)))
    assert {reply.status_code for reply in replies} == {200}
    assert len(client.http.get(client.workspaces).json()["items"]) == 1


def test_a_deleted_id_never_comes_back(owner):
    workspace = owner.create()
    assert owner.http.delete(f"{owner.workspaces}/{workspace}").is_success
    assert owner.record(workspace).status_code == 404
    assert owner.upsert(workspace, description="again").status_code == 404


def test_a_clean_up_that_overtakes_its_create_stops_it(owner):
    path = f"/v1/workspaces/{uuid.uuid4()}"
    assert owner.http.delete(path, params={"onlyUnused": True}).is_success
    assert owner.http.put(path, json={"name": "late"}).status_code == 404


def test_a_clean_up_spares_a_workspace_that_ran_something(owner, workspace):
    by_ssh, by_transfer = owner.create(), owner.create()
    for each, route in ((by_ssh, "ssh"), (by_transfer, "ssh?transfer=true")):
        with owner.socket(each, route) as tunnel:
            assert tunnel.recv(60).startswith(b"SSH-2.0-")
    statuses = [
        owner.http.delete(f"/v1/workspaces/{each}", params={"onlyUnused": True}).status_code
        for each in (workspace, by_ssh, by_transfer)
    ]
    assert statuses == [409, 409, 200]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"spec": {"resources": {"cpu": 4}}}, "spec.resources.cpu"),
        ({"spec": {"egressPolicy": {"allowed": ["https://a.test/"]}}}, "allowed"),
        ({"spec": {}, "resources": {"cpu": "1"}}, "only one of"),
        ({"templateName": "absent"}, "absent"),
        ({"description": "\x1b[2J"}, "description"),
    ],
)
def test_the_controller_validates_again(owner, body, named):
    workspace = str(uuid.uuid4())
    reply = owner.upsert(workspace, **body)
    assert reply.status_code == 400
    assert named in reply.json()["message"]
    assert owner.record(workspace).status_code == 404


def test_an_oversized_body_is_refused(owner):
    reply = owner.upsert(str(uuid.uuid4()), padding="x" * 2**20)
    assert (reply.status_code, "1 MiB" in reply.json()["message"]) == (413, True)


def test_the_openapi_document_describes_the_routes(owner):
    paths = owner.http.get("/openapi.json").json()["paths"]
    assert paths[f"{PREFIX}/workspace-tokens:exchange"]["post"]["security"] == [{"ApiKey": []}]
    assert "post" in paths["/w/{workspace_id}/api/session/{name}"]


def test_with_a_domain_each_workspace_has_a_host_of_its_own(new_laptop, client_for):
    server = new_laptop(ONGGI_DOMAIN="ws.test")
    client = StockClient(controller_url(server), new_key(server, "hosted")["key"])
    workspace, other = client.create(), client.create()
    host = client.record(workspace).json()["uri"]
    assert host == f"{workspace}.ws.test"
    for name, token_for, status in [
        (host, workspace, 200),
        (f"{host}:443", workspace, 200),
        (host, other, 401),
    ]:
        headers = bearer(client.token(token_for)) | {"Host": name}
        assert client.http.get("/api/session", headers=headers).status_code == status
