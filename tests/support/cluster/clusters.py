"""A cluster for tests: our own single node, or the one that ONGGI_TEST_KUBECONFIG names.

The processes of one test run share a directory, `run`, in which they note what is already done.
It also lists the namespaces that they made, for the last process to remove.
"""

import contextlib
import json
import os
import subprocess
import uuid
from pathlib import Path

import filelock

from tests.support.cluster.networks import HostNetwork, NodeNetwork

SCRIPT = Path(__file__).with_name("cluster.sh")
ROOT = Path(os.environ.get("K8S_ROOT", "/tmp/k8s"))
NAMED_KUBECONFIG = os.environ.get("ONGGI_TEST_KUBECONFIG")
REGISTRY = os.environ.get("ONGGI_TEST_REGISTRY", "") if NAMED_KUBECONFIG else "localhost"
TAG = os.environ.get("ONGGI_TEST_TAG", "test") if NAMED_KUBECONFIG else "test"
_PREPARATION_SECONDS = 900


def once(run, name, work):
    """Calls `work()` in the first process of the run to ask. The others get its result or error."""
    note = run / name
    with filelock.FileLock(run / f"{name}.lock"):
        if not note.exists():
            note.write_text(json.dumps({"error": "it was interrupted"}))
            try:
                note.write_text(json.dumps({"value": work()}))
            except (AssertionError, subprocess.SubprocessError) as error:
                note.write_text(json.dumps({"error": str(error)}))
    outcome = json.loads(note.read_text())
    assert "error" not in outcome, f"no {name}: {outcome['error']}"
    return outcome["value"]


def _output(argv, check=True, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def start_cluster(run):
    def start():
        if _output([SCRIPT, "status"], check=False) == "down\n":
            (run / "started").touch()
        _output([SCRIPT, "up"], timeout=_PREPARATION_SECONDS)

    once(run, "cluster", (lambda: None) if NAMED_KUBECONFIG else start)


def load_images(run):
    """Gives the names of the `controller` and `workspace` images."""
    assert REGISTRY, "set ONGGI_TEST_REGISTRY to where you pushed the images"
    if not NAMED_KUBECONFIG:
        build = [SCRIPT.with_name("images.sh")]
        once(run, "images", lambda: _output(build, timeout=_PREPARATION_SECONDS))
    return {part: f"{REGISTRY}/onggi-{part}:{TAG}" for part in ("controller", "workspace")}


def clean_up(run):
    if (run / "started").exists():
        _output([SCRIPT, "down"])
    elif (run / "namespaces").exists():
        with contextlib.closing(Cluster(run)) as cluster:
            cluster.delete_namespace(*(run / "namespaces").read_text().split())


class Cluster:
    def __init__(self, run):
        start_cluster(run)
        self.run = run
        self.is_ours = not NAMED_KUBECONFIG
        self.kubeconfig = Path(NAMED_KUBECONFIG or ROOT / "run/admin.kubeconfig").absolute()
        self.env = os.environ | {"KUBECONFIG": str(self.kubeconfig)}
        if self.is_ours:
            self.network = NodeNetwork(SCRIPT, ROOT / "run")
            self.env["PATH"] = f"{ROOT}/tools/bin:{os.environ['PATH']}"
            self.env["KUBECACHEDIR"] = f"{ROOT}/run/kubectl-cache"
        else:
            self.network = HostNetwork()

    @property
    def images(self):
        return load_images(self.run)

    def kubectl(self, *arguments, input="", check=True):
        return self._tool("kubectl", *arguments, input=input, check=check)

    def helm(self, *arguments, input="", check=True):
        return self._tool("helm", *arguments, input=input, check=check)

    def _tool(self, *argv, **options):
        return _output(self.network.command(argv), env=self.env, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def create(self, manifest, *arguments):
        self.kubectl("create", "--filename=-", *arguments, input=json.dumps(manifest))

    def namespace(self):
        """Makes a namespace in which sandboxes may run. The end of the run deletes it."""
        name = f"onggi-test-{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        self.delete_at_the_end(name)
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def delete_at_the_end(self, namespace):
        with (self.run / "namespaces").open("a") as namespaces:
            print(namespace, file=namespaces)

    def delete_namespace(self, *names):
        self.kubectl("delete", "namespace", *names, "--wait=false", "--ignore-not-found")

    def close(self):
        self.network.close()
