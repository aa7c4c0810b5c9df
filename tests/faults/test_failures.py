"""Starts and runs that cannot succeed say why, end, and take nothing else with them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onggi.errors import OnggiError
from onggi.sdk.client import Client
from tests.faults import checks
from tests.faults.storm import Storm
from tests.support.waiting import eventually

AGENT = ["sleep", "7031"]


@pytest.fixture(scope="module")
def storm(rig):
    """With one workspace, which holds an acknowledged write."""
    storm = Storm(rig, seed=1)
    storm.user().create()
    storm.user().write()
    yield storm
    assert checks.leftovers(rig, storm.ledger) == []


@pytest.mark.one_runtime
def test_a_run_whose_agent_was_killed_while_the_server_was_down_fails(rig, storm):
    def agent():
        for each in rig.site.processes():
            try:
                if Path(f"/proc/{each.pid}/cmdline").read_text().split("\0")[:2] == AGENT:
                    return each
            except OSError:
                continue
        return None

    (workspace,) = storm.ledger.workspaces
    with Client(rig.url, rig.key) as client:
        run = client.open(workspace).run("wait", command=["sh", "-c", f"exec {' '.join(AGENT)}"])
    victim = eventually(agent)
    rig.kill_server()
    assert victim.kill()
    rig.start_server()
    eventually(lambda: rig.ask("GET", f"/v1/runs/{run.id}")["status"] != "running")
    assert rig.ask("GET", f"/v1/runs/{run.id}")["status"] == "failed"


@pytest.mark.kubernetes
@pytest.mark.parametrize("runtime", ["kubernetes"], indirect=True)
def test_a_create_that_cannot_start_says_why_and_is_rolled_back_alone(rig, storm):
    def create(spec, words):
        with Client(rig.url, rig.key) as client, pytest.raises(OnggiError, match=words):
            client.create(spec=spec)

    (workspace,) = storm.ledger.workspaces
    rig.ask("POST", f"/v1/workspaces/{workspace}:hibernate")
    rig.operator.run("admin", "quota", "set", "--cpu=none")
    rig.kill_server()
    rig.operator.env |= {
        "ONGGI_KUBERNETES_IMAGE": "localhost/absent:1",
        "ONGGI_KUBERNETES_IMAGE_PULL_POLICY": "Never",
    }
    rig.start_server()
    with ThreadPoolExecutor() as threads:
        absent = threads.submit(create, rig.spec, "did not start within.*absent:1 cannot be pulled")
        huge = {"resources": rig.spec["resources"] | {"cpu": "1000"}}
        unfit = threads.submit(create, huge, "did not start within.*Insufficient cpu")

        def explained():
            said = " ".join(each["message"] for each in rig.workspaces().values())
            return "cannot be pulled" in said and "Insufficient cpu" in said

        try:
            eventually(explained)
        finally:
            rig.store("UPDATE workspaces SET starting_since = 0")  # their time is up
        absent.result()
        unfit.result()
    eventually(lambda: list(rig.workspaces()) == [workspace])
    assert checks.lasting(checks.strays, rig, storm.ledger) == []
    assert len(rig.site.holdings()[1]["claim"]) == 1
