"""Defaults, quotas and named templates, from `onggi admin` to the protocol and the CLI."""

import uuid

from tests.support.mocks import TcpMock
from tests.support.repositories import make_repository

DEFAULTS = 'resources: {memory: "1Gi", cpu: "100m"}\negressPolicy: {allowed: [team.test]}\n'


def test_defaults_and_quotas_apply_and_are_reported(laptop, client_for):
    client, team = client_for("member", "--org", "team"), ("--org", "team")
    laptop.run("admin", "org", "defaults", "-", *team, input=DEFAULTS)
    laptop.run("admin", "quota", "set", *team, "--memory", "2Gi", "--count", "9")
    laptop.run("admin", "quota", "set", *team, "--user", "member", "--count", "1")
    route = client.workspaces.partition("/ai-optimizer")[0] + "/v1/default-policy"
    assert client.http.get(route).json() == {"denyByDefault": True, "allowed": ["team.test"]}
    client.create(spec={"resources": {"cpu": "250m"}})
    used = {"currentSandboxes": 1, "currentCpuMillicores": 250, "currentRamBytes": 2**30}
    used["currentPvcSizeBytes"] = 20 * 2**30
    assert client.http.get(client.workspaces.replace("/workspaces", "/quotas:usage")).json() == {
        "orgUsage": used | {"maxSandboxes": 9, "maxRamBytes": 2**31},
        "userUsage": used | {"maxSandboxes": 1},
    }
    refusal = client.upsert(str(uuid.uuid4()))
    assert refusal.status_code == 429
    assert refusal.json()["message"].startswith("quota exceeded: your account uses 1 of 1 work")
    laptop.run("admin", "quota", "set", *team, "--user", "member", "--count", "none")
    assert [each["count"] for each in laptop.json("admin", "quota", "list", *team)] == [9, None]


def test_a_named_template_is_listed_and_copied_at_creation(laptop, client_for, network, tmp_path):
    client = client_for("reader")
    laptop.run("admin", "template", "set", "team", "-", "--description", "Ours", input=DEFAULTS)
    laptop.run("admin", "template", "set", "bare", "-")
    route = client.workspaces.replace("/workspaces", "/workspace-templates")
    first = client.http.get(route, params={"page.limit": 1}).json()
    rest = client.http.get(route, params={"page.cursor": first["nextPageCursor"]}).json()
    listed = {each["name"]: each for each in first["items"] + rest["items"]}
    assert (len(rest["items"]), rest["nextPageCursor"]) == (1, "")
    assert (
        client.record(client.create(templateName="team")).json()["spec"] == listed["team"]["spec"]
    )
    assert (
        client_for("x", "--org", "other").upsert(str(uuid.uuid4()), templateName="team").status_code
        == 400
    )

    workspace = laptop.teleport(make_repository(tmp_path / "app"), "--template", "team")[
        "workspace"
    ]
    laptop.run("admin", "template", "delete", "team")
    with TcpMock(network, "team.test", greeting=b"hello\n") as host:
        assert laptop.sh(workspace, f"head -1 < /dev/tcp/team.test/{host.port}") == "hello\n"


def test_a_bad_template_or_organization_sets_nothing(laptop):
    bad = laptop.run("admin", "org", "defaults", "-", input="resources:\n  cpu: 4\n", status=2)
    assert "stdin:2: resources.cpu" in bad.stderr
    assert "whole number" in laptop.run("admin", "quota", "set", "--count=-1", status=2).stderr
    assert "no organization" in laptop.run("admin", "quota", "set", "--org", "tem", status=1).stderr
