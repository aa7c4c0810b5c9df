"""Grants and the egress log across restarts of the controller and the workspace."""

import re

from tests.support.mocks import HttpMock
from tests.support.repositories import make_repository


def test_the_operator_can_turn_grants_off_and_audit_them(laptop, network):
    workspace = laptop.teleport(make_repository(laptop.home / "grants"))["workspace"]

    def reasons():
        return [each["reason"] for each in laptop.json("egress", "log", workspace)]

    with HttpMock(network, "granted.test") as site:
        laptop.run("egress", "allow", workspace, site.name)
        assert laptop.sh(workspace, f"curl -sS {site.url}") == "hello from granted.test\n"
        laptop.run("down")
        [own_log] = laptop.state.rglob("log.v1.jsonl")
        own_log.unlink()  # as a pod's goes with the pod

        laptop.env["ONGGI_EGRESS_GRANTS"] = "false"
        assert reasons() == ["granted"]
        table = laptop.run("egress", workspace).stdout
        assert re.search(r"granted.test +ignored \(grants are off\) +grant\n", table)
        assert (
            "turned grants off"
            in laptop.run("egress", "allow", workspace, "b.test", status=1).stderr
        )
        assert laptop.workspaces()[workspace]["status"] == "hibernated"
        assert "(not-listed)" in laptop.sh(workspace, f"curl -sS {site.url}")
        assert reasons() == ["granted", "not-listed"]

    laptop.run("egress", "revoke", workspace, site.name)
    assert (
        "not one of its grants"
        in laptop.run("egress", "revoke", workspace, site.name, status=1).stderr
    )
    laptop.run("delete", workspace, "--yes")
    events = laptop.json("admin", "audit", "--workspace", workspace)
    assert [(each["action"], each["details"]) for each in events] == [
        ("egress.allow", {"entry": "granted.test"}),
        ("egress.revoke", {"entry": "granted.test"}),
        ("workspace.delete", {"secrets": []}),
    ]
