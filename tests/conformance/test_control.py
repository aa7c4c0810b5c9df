"""Keys, workspace records and tokens, as each generation of the client uses them.

Paging, quotas, named templates and races are in tests/controller.
"""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.conformance.client import AUGUST, GENERATIONS, NEWEST, Kimchi, succeeded
from tests.conformance.commands import close_code, remote_sessions
from tests.conformance.seats import WORKSPACE
from tests.support import mirror
from tests.support.api import PREFIX

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


def refused(reply):
    """Only the body of a 400 or a 429 reaches the user."""
    assert reply.status_code == 400, reply.text
    assert isinstance(reply.json()["fieldViolations"], list)
    return reply.json()["message"]


@pytest.fixture
def no_mirror(network, worker):
    """In a cluster, an install would reach another process's mirror, which counts its requests."""
    with network.sole_use(mirror.HOST):
        yield


@pytest.mark.parametrize("generation", GENERATIONS)
def test_remote_sessions_signs_in_to_everything_and_changes_nothing(seat, worker, generation):
    kimchi = Kimchi(seat, generation)
    before = kimchi.workspaces()[worker.id]
    assert (before["description"], before["status"]) == (WORKSPACE, "ACTIVE")
    assert "spec" not in before
    assert remote_sessions(kimchi)[worker.id].keys() == worker.sessions().keys()
    assert kimchi.workspaces()[worker.id] == before == kimchi.record("GET", worker.id).json()
    assert before["uri"] == worker.record["uri"]


def test_the_key_is_taken_from_either_header_on_every_route(kimchi, worker):
    organization, user = kimchi.verify()
    record = f"{organization}/workspaces/{worker.id}"
    for method, path, body in [
        ("POST", f"{PREFIX}/workspace-tokens:verifyKey", None),
        ("POST", f"{PREFIX}/workspace-tokens:exchange", {"workspaceId": worker.id, "new": 1}),
        ("GET", f"{organization}/workspaces", None),
        ("GET", f"{organization}/quotas:usage", None),
        ("GET", f"{organization}/workspace-templates", None),
        ("GET", record, None),
        ("PUT", record, {"description": WORKSPACE, "options": {"new": 1}, "new": 1}),
        ("POST", f"{record}:resume", {}),
        ("GET", "/v1/me", None),
    ]:
        url = f"{kimchi.endpoint}{path}?unheardOf=1"
        succeeded(kimchi.request(method, url, {"X-Api-Key": kimchi.key}, json=body))
        succeeded(kimchi.control(method, path, json=body))
        wrong = kimchi.request(method, url, {"X-Api-Key": "FAKE-unknown"}, json=body)
        assert (wrong.status_code, wrong.json().keys()) == (401, {"message", "fieldViolations"})
    assert kimchi.control("GET", "/v1/me").json()["id"] == user


def test_the_pickers_footer_and_templates_have_something_to_read(seat, worker):
    kimchi = Kimchi(seat, NEWEST)
    organization, _ = kimchi.verify()
    usage = kimchi.control("GET", f"{organization}/quotas:usage").json()
    for scope in ("orgUsage", "userUsage"):
        assert int(usage[scope]["currentSandboxes"]) >= 1
        assert all(str(number).isdecimal() for number in usage[scope].values())
    assert kimchi.pages(f"{organization}/workspace-templates", {}) == []


def test_a_token_lasts_for_hours_and_outlives_later_ones(kimchi, worker):
    later = kimchi.authenticate(worker.id, WORKSPACE)
    assert later.expiry > datetime.now(UTC) + timedelta(hours=4)
    assert worker.sessions().keys() == later.sessions().keys()


@pytest.mark.one_runtime
def test_the_name_changes_by_an_upsert_but_not_to_the_clients_fallback(kimchi, worker):
    assert kimchi.upsert(worker.id, "김치 jar").json()["description"] == "김치 jar"
    assert kimchi.upsert(worker.id, "kimchi").json()["description"] == "김치 jar"
    assert kimchi.upsert(worker.id, WORKSPACE).json()["description"] == WORKSPACE


@pytest.mark.usefixtures("no_mirror")
def test_a_workspace_from_minting_to_deletion(seat, kimchi, worker):
    """The widest spec that the client lets through, under a name that is taken."""
    resources = {"cpu": ".25", "memory": "5e8", "pvcSize": "1Gi"}
    allowed = ["a.test", "a.test", "*.b.test:8443", "198.51.100.0/24:22", "2001:db8::/32:443"]
    spec = {
        "resources": resources,
        "dependencies": ["jq", "node@22.*", "npm:@scope/tool@latest", "go:a.test/b_c@1.0+d-e"],
        "egressPolicy": {"denyByDefault": False, "allowed": allowed, "denied": ["c.b.test"]},
    }
    minted = kimchi.authenticate(str(uuid.uuid4()), WORKSPACE, spec=spec)
    try:
        listed = kimchi.workspaces()[minted.id]
        assert minted.record["status"] in ("INITIALIZING", "ACTIVE")
        if listed["status"] not in ("INITIALIZING", "ACTIVE"):  # No mirror has those tools.
            assert listed["status"] == "FAILED"
            native = kimchi.control("GET", f"/v1/workspaces/{minted.id}").json()
            assert "installing" in native["message"]
        spelt = {"cpu": "250m", "memory": "500M", "pvcSize": "1Gi"}
        assert listed["spec"]["resources"] == listed["resources"] == spelt
        assert listed["spec"]["egressPolicy"]["denyByDefault"] is False
        assert minted.host != worker.host  # all that ssh passes on
        assert remote_sessions(Kimchi(seat, AUGUST))[minted.id] == {}

        other = {
            "resources": resources,
            "dependencies": [],
            "egressPolicy": {"allowed": ["d.test"]},
        }
        for minting in ({}, {"spec": other}, {"resources": resources}):
            assert kimchi.upsert(minted.id, WORKSPACE, **minting).json()["spec"] == listed["spec"]
        assert "resources" in refused(kimchi.upsert(minted.id, WORKSPACE, resources={"cpu": "2"}))

        astray = worker.with_token(minted.token)
        assert astray.call("GET", "session").status_code == 401
        with astray.connect("any") as socket:
            assert close_code(socket) == 4001  # a refused handshake would be retried for minutes
    finally:
        succeeded(kimchi.record("DELETE", minted.id))
    assert kimchi.upsert(minted.id, WORKSPACE).status_code == 404
    assert kimchi.workspaces().get(minted.id, {"status": "DELETING"})["status"] == "DELETING"
    assert minted.call("GET", "session/any").status_code == 404


@pytest.mark.one_runtime
def test_the_server_checks_a_spec_itself_and_says_what_is_wrong(kimchi):
    quantities = [4, "0", "4.", "+4", "-1", "1e3Mi", "1KiB", "٤", ""]
    tools = ["node@lts", "node@v2", "node@^2", "@latest", "@1", "NPM:a", " a", "", "a" * 129]
    hosts = ["A.test", "https://a.test", "a.*.test", "a.test:0", "a.test:65536", "10.0.0.0/33", ""]
    specs = [("cpu", {"resources": {"cpu": each}}) for each in quantities]
    specs += [("dependencies", {"dependencies": [each]}) for each in tools]
    specs += [("denied", {"egressPolicy": {"denied": [each]}}) for each in hosts]
    specs += [
        ("dependencies", {"dependencies": ["a", "a"]}),
        ("dependencies", {"dependencies": [f"a{n}" for n in range(51)]}),
        ("allowed", {"egressPolicy": {"allowed": [f"a{n}.test" for n in range(101)]}}),
    ]
    cases = [(named, {"spec": spec}) for named, spec in specs]
    cases += [
        ("only one of", {"spec": {"dependencies": ["jq"]}, "resources": {"cpu": "1"}}),
        ("only one of", {"spec": {"dependencies": ["jq"]}, "templateName": "team"}),
        ("absent", {"templateName": "absent"}),
    ]
    path = f"{kimchi.verify()[0]}/workspaces/{uuid.uuid4()}"
    for named, body in cases:
        assert named in refused(kimchi.control("PUT", path, json={"description": "x"} | body)), body
    assert kimchi.control("GET", path).status_code == 404
