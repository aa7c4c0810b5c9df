"""Create to ready on the tests' cluster, beside pods that run nothing of ours.

Every pod has the workspace's image, its resources and a new claim. The bare pod of the same shape
also has the same containers, each idle; the other has only one. Ours is timed with curl at the API,
and the bare pods with kubectl. The row starts the cluster and builds its images if need be.
"""

import contextlib
import random
import time
import uuid

from benchmarks.measuring import interleaved
from benchmarks.rows import Figure, row
from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.runtimes.kubernetes import manifests
from onggi_controller.runtimes.kubernetes.settings import KubernetesSettings
from tests.support.cluster import clusters
from tests.support.cluster.asking import ask
from tests.support.cluster.releases import Release
from tests.support.waiting import eventually

_SHAPE = SandboxShape(
    cpu_millicores=50, memory_bytes=2**29, disk_bytes=2**30
)  # a test release's default
_NOT_WARM = {"resources": {"memory": "500Mi"}}
_SAME_SHAPE = "a bare pod with the same containers"
_ONE_CONTAINER = "a bare pod with one container"


@row("kubernetes", rounds=5, default=False)
def kubernetes(stage, rounds):
    stage.callback(clusters.clean_up, stage.folder)
    cluster = stage.enter_context(contextlib.closing(clusters.Cluster(stage.folder)))
    image, namespace = cluster.images["workspace"], cluster.namespace()
    settings = KubernetesSettings(namespace=namespace, image=image, sidekick_image=image)
    release = Release(cluster, stage.folder).install({"workspaces": {"warmPool": [{"count": 1}]}})
    laptop = release.laptop(stage.folder / "home")
    _wait_for_pool(release)

    cold, warm, same, single = interleaved(
        rounds,
        lambda: _workspace(release, laptop, warm=False),
        lambda: _workspace(release, laptop, warm=True),
        lambda: _bare_pod(cluster, settings, one_container=False),
        lambda: _bare_pod(cluster, settings, one_container=True),
        warm_up=False,
    )
    work = "Create to ready, Kubernetes, "
    yield Figure(work + "cold", cold, "s", same, _SAME_SHAPE, at_most=1.3)
    yield Figure(work + "from the warm pool", warm, "s", same, _SAME_SHAPE, at_most=0.15)
    yield Figure(work + "cold, beside one container", cold, "s", single, _ONE_CONTAINER)
    yield Figure(work + "warm, beside one container", warm, "s", single, _ONE_CONTAINER)


def _workspace(release, laptop, warm):
    (waiting,) = release.sandboxes()
    path = f"/v1/workspaces/{(workspace := uuid.uuid4())}"
    began = _begin()
    seen = ask(laptop, "PUT", path, {"name": "jar", "spec": None if warm else _NOT_WARM})
    while seen["status"] == "starting":
        seen = ask(laptop, "GET", f"{path}?wait=20")
    elapsed = time.perf_counter() - began
    assert seen["status"] == "ready", seen
    (pod,) = release.sandboxes("pods", f"--selector={manifests.WORKSPACE_LABEL}={workspace}")
    assert (pod["metadata"]["uid"] == waiting["metadata"]["uid"]) == warm
    ask(laptop, "DELETE", f"{path}?purge=true")
    _wait_for_pool(release)
    return elapsed


def _wait_for_pool(release):
    def is_alone_and_running():
        time.sleep(0.5)
        return [pod["status"]["phase"] for pod in release.sandboxes()] == ["Running"]

    eventually(is_alone_and_running)
    eventually(lambda: '"starting"' not in release.admin("workspace", "list", "--json"))


def _bare_pod(cluster, settings, one_container):
    sandbox = str(uuid.uuid4())
    pod = manifests.make_pod(sandbox, _SHAPE, settings)
    objects = [manifests.make_claim(sandbox, _SHAPE, settings), pod]
    spec = pod["spec"]
    if one_container:
        spec["initContainers"] = []
        spec["volumes"] = [each for each in spec["volumes"] if "secret" not in each]
    else:
        objects.insert(0, manifests.make_secret(sandbox, {"tls.crt": "", "tls.key": ""}))
    for container in spec["initContainers"]:
        container["command"] = ["sleep", "infinity"] if "restartPolicy" in container else ["true"]
    spec["containers"][0]["command"] = ["sleep", "infinity"]
    spec["terminationGracePeriodSeconds"] = 1

    inside, name = f"--namespace={settings.namespace}", pod["metadata"]["name"]
    began = _begin()
    cluster.create({"apiVersion": "v1", "kind": "List", "items": objects}, inside)
    cluster.kubectl(inside, "wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
    elapsed = time.perf_counter() - began
    cluster.kubectl(inside, "delete", "pod,pvc,secret", name, "--ignore-not-found")
    return elapsed


def _begin():
    # The kubelet looks at its containers once a second, and the last deletion ended on that beat.
    time.sleep(random.random())
    return time.perf_counter()
