"""The install window across `onggi down`, which only an embedded controller has."""

from tests.support.mirror import HOST, URL, Mirror
from tests.support.repositories import make_repository


def test_waking_keeps_the_tools_and_does_not_reopen_the_window(laptop, network):
    template = "dependencies: [jq]\nenv: {A: b}\n"
    root = make_repository(laptop.home / "jar", {"kimchi_workspace.yaml": template})
    with Mirror(network) as mirror:
        workspace = laptop.teleport(root)["workspace"]
        asked = len(mirror.requests)
        laptop.run("down")
        script = f"jq; echo $A; curl -s -o /dev/null -w '%{{http_code}}' {URL}"
        assert laptop.sh(workspace, script) == "jq-1.7.1 from the mirror\nb\n403"
        assert len(mirror.requests) == asked
    log = [
        each["reason"] for each in laptop.json("egress", "log", workspace) if each["host"] == HOST
    ]
    assert (set(log[:-1]), log[-1]) == ({"install-window"}, "not-listed")
