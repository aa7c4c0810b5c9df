"""The warm pool, probes, metrics and logs of a running controller."""

import json

import httpx

from tests.support.api import StockClient
from tests.support.controllers import controller_url, new_key
from tests.support.waiting import eventually


def test_a_warm_sandbox_is_claimed_and_replaced_and_all_is_reported(new_laptop, client_for):
    server = new_laptop(
        ONGGI_WARM_POOL='[{"memory": "1Gi", "count": 1}]',
        ONGGI_METRICS_PORT="7421",
        ONGGI_LOG_FORMAT="json",
    )
    client = StockClient(controller_url(server), new_key(server, "claimant")["key"])

    def warm():
        rows = server.json("admin", "workspace", "list")
        return [row["sandbox"] for row in rows if not row["owner"] and row["status"] == "ready"]

    (first,) = eventually(warm)
    workspace = client.create(spec={"resources": {"memory": "1024Mi"}})
    client.start_session(workspace, "main").raise_for_status()
    (row,) = [row for row in server.json("admin", "workspace", "list") if row["owner"]]
    assert (row["id"], row["sandbox"]) == (workspace, first)
    assert eventually(warm) != [first]

    for probe in ("healthz", "readyz"):
        assert httpx.get(f"{client.url}/{probe}", trust_env=False).status_code == 200
    metrics = httpx.get("http://127.0.0.1:7421/metrics", trust_env=False).text
    assert 'onggi_workspaces{status="warm"} 1.0' in metrics
    assert 'onggi_request_seconds_count{route="create_session",status="201"} 1.0' in metrics
    assert "onggi_workspace_start_seconds_count 1.0" in metrics
    log = (server.state / "controller.log").read_text()
    events = [json.loads(line) for line in log.splitlines()]
    assert [each["status"] for each in events if each.get("workspace") == workspace] == ["ready"]
    for secret in (client.key, "eyJ", (server.state / "secret.key").read_text()):
        assert secret not in metrics + log

    server.run("down")
    assert [row["status"] for row in server.json("admin", "workspace", "list")] == ["hibernated"]
