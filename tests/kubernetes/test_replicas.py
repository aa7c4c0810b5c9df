"""Two controllers on one PostgreSQL: they share a warm pool, and either may die or be replaced."""

import base64
import contextlib
import json
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster.asking import ask, token_for
from tests.support.cluster.clusters import SCRIPT
from tests.support.cluster.releases import NAME
from tests.support.mocks import HttpMock
from tests.support.postgres import PASSWORD, Postgres
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

NOT_WARM = {"resources": {"memory": "300Mi"}}


@pytest.fixture(scope="module")
def pair(network, new_release):
    with contextlib.closing(Postgres(network, network.next_address())) as postgres:
        release = new_release()
        release.kubectl(
            "create", "secret", "generic", "store", f"--from-literal=uri={postgres.url}"
        )
        yield release.install(
            {
                "controller": {"replicas": 2, "resources": {"requests": {"cpu": "10m"}}},
                "postgres": {"secretName": "store"},
                "workspaces": {"warmPool": [{"count": 1}]},
            }
        )


@pytest.fixture(scope="module")
def user(pair, tmp_path_factory):
    return pair.laptop(tmp_path_factory.mktemp("laptop"))


def replicas(pair):
    return [pod for pod in pair.get("pods")["items"] if "deletionTimestamp" not in pod["metadata"]]


def stored(pair):
    return json.loads(pair.admin("workspace", "list", "--json"))


def create(user, replica, spec=None):
    workspace = str(uuid.uuid4())
    ask(user, "PUT", f"/v1/workspaces/{workspace}", {"name": "jar", "spec": spec}, replica=replica)
    return workspace


def in_cluster(pair):
    """Each pod, claim and Secret, as its kind and sandbox, to the object."""
    return {
        (each["kind"], each["metadata"]["labels"]["onggi/sandbox"]): each
        for each in pair.sandboxes("pods,pvc,secrets")
    }


def settled(pair, workspaces):
    """Waits until these and one warm sandbox are ready, and the cluster holds nothing else."""

    def check():
        rows = stored(pair)
        owned = {row["id"]: row["sandbox"] for row in rows if row["owner"]}
        warm = [row["sandbox"] for row in rows if not row["owner"]]
        if set(owned) != set(workspaces) or len(warm) != 1:
            return None
        kinds = ("Pod", "PersistentVolumeClaim", "Secret")
        wanted = {(kind, row["sandbox"]) for kind in kinds for row in rows}
        ready = all(row["status"] == "ready" for row in rows)
        return ready and set(in_cluster(pair)) == wanted and (owned, warm[0])

    return eventually(check, 90)


def test_a_warm_pod_is_claimed_once_and_replaced(pair, user):
    _, warm = settled(pair, [])
    pod = in_cluster(pair)["Pod", warm]["metadata"]

    with ThreadPoolExecutor() as threads:
        rivals = list(threads.map(lambda replica: create(user, replica), replicas(pair)))
    owned, replacement = settled(pair, rivals)
    (winner,) = [workspace for workspace, sandbox in owned.items() if sandbox == warm]
    claimed = in_cluster(pair)["Pod", warm]["metadata"]
    assert (claimed["uid"], claimed["labels"]["onggi/workspace"]) == (pod["uid"], winner)
    evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    assert (pod["annotations"][evictable], claimed["annotations"][evictable]) == ("true", "false")

    user.close()
    assert settled(pair, []) == ({}, replacement)


def test_a_killed_replica_and_an_upgrade_lose_no_session_and_leave_no_orphan(pair, user, request):
    project = make_repository(user.home / "jar")
    script = "echo ready; n=0; while read -r line; do echo $((++n))-$line; done"
    first = user.teleport(project, "--", "bash", "-c", script)["workspace"]
    tmux = Tmux(user.env)
    request.addfinalizer(tmux.close)
    tmux.start(user.command([user.program, "attach"], project))
    tmux.wait_for("ready")
    tmux.enter("before")
    tmux.wait_for("1-before")

    doomed, survivor = replicas(pair)
    container = doomed["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    # A pod takes seconds to start, so the kill finds these two at different points on the way.
    workspaces = [first, create(user, doomed, NOT_WARM), create(user, doomed, NOT_WARM)]
    kill = ["ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container]
    subprocess.run([SCRIPT, "node", *kill], check=True)
    pair.kubectl("delete", "pod", doomed["metadata"]["name"], "--wait=false")
    for workspace in workspaces:
        route = f"/v1/workspaces/{workspace}"
        eventually(lambda at=route: ask(user, "GET", at, replica=survivor)["status"] == "ready")

    old = {pod["metadata"]["name"] for pod in replicas(pair)}
    pods = {key: each["metadata"]["uid"] for key, each in in_cluster(pair).items()}
    pair.install({"workspaces": {"startTimeout": 200}})
    eventually(lambda: not old & {pod["metadata"]["name"] for pod in pair.get("pods")["items"]})

    owned, _ = settled(pair, workspaces)
    now = in_cluster(pair)
    assert all(now[key]["metadata"]["uid"] == pods[key] for key in now if key[1] in owned.values())
    tmux.wait_until(lambda: "link lost" not in tmux.text())
    tmux.enter("after")
    tmux.wait_for("2-after")


def test_any_replica_takes_a_token_and_none_shows_a_secret_in_metrics_or_logs(pair, user):
    one, other = replicas(pair)
    workspace = user.teleport(make_repository(user.home / "crock"))["workspace"]
    token = token_for(user, workspace, replica=one)
    for replica in (one, other):
        assert ask(user, "GET", f"/w/{workspace}/api/session", credential=token, replica=replica)
        with pytest.raises(AssertionError, match="401"):
            ask(user, "GET", f"/v1/workspaces?key={token}", credential=token, replica=replica)

    secret = base64.b64decode(pair.get("secret", f"{NAME}-keys")["data"]["secret"]).decode()
    for replica in (one, other):
        scrape = ["curl", "-fsS", f"http://{replica['status']['podIP']}:9420/metrics"]
        metrics = subprocess.check_output(user.command(scrape), env=user.env, text=True)
        assert 'onggi_workspaces{status="ready"}' in metrics
        log = pair.kubectl("logs", replica["metadata"]["name"])
        assert any(
            "listening on" in each["message"] for each in list(map(json.loads, log.splitlines()))
        )
        for hidden in (user.env["ONGGI_API_KEY"], token, secret, PASSWORD):
            assert hidden[-16:] not in metrics + log


def test_any_replica_takes_a_grant_and_the_egress_log_outlives_its_pod(pair, user, network):
    workspace = user.teleport(make_repository(user.home / "granted"))["workspace"]
    route = f"/v1/workspaces/{workspace}/egress"
    for number, replica in enumerate(replicas(pair)):
        with HttpMock(network, f"site{number}.replicas.test") as site:
            ask(user, "POST", f"{route}/grants", {"entry": site.name}, replica=replica)
            assert user.sh(workspace, f"curl -sS {site.url}") == f"hello from {site.name}\n"
    before = user.json("egress", "log", workspace)
    assert [each["reason"] for each in before] == ["granted", "granted"]

    [sandbox] = [row["sandbox"] for row in stored(pair) if row["id"] == workspace]
    pod = in_cluster(pair)["Pod", sandbox]["metadata"]
    pair.kubectl("delete", "pod", pod["name"], "--namespace", pod["namespace"])
    eventually(lambda: "not-listed" in user.sh(workspace, "curl -s http://no.test", status=None))
    for replica in replicas(pair):
        entries = ask(user, "GET", f"{route}/log", replica=replica)["entries"]
        assert (entries[:2], [each["host"] for each in entries[2:]]) == (before, ["no.test"])
