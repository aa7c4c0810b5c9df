"""Where sandboxes run, seen from outside the product: their disk, volumes and processes.

A process is listed only if it is in a folder or a pod of this site, so no fault reaches another's.
"""

import contextlib
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.faults.relay import Relay
from tests.support import pidfds
from tests.support.cluster.clusters import ROOT
from tests.support.cluster.networks import NODE_IP
from tests.support.network import Network

WORKER, SIDEKICK, KEEPER = "onggi_worker", "onggi_sidekick", "onggi_worker.keeper"


@dataclass(frozen=True)
class Process:
    pid: int
    started: str
    sandbox: str
    module: str

    def kill(self):
        """False if it had ended already. Its start time tells it from a later owner of its id."""
        with contextlib.suppress(OSError), open(pidfds.open_process(self.pid), "rb") as handle:
            if _started(Path(f"/proc/{self.pid}")) == self.started:
                pidfds.kill(handle.fileno())
                return True
        return False


def _started(process):
    return (process / "stat").read_text().rpartition(")")[2].split()[19]


def _processes(sandbox_of):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            started, argv = _started(process), (process / "cmdline").read_bytes().split(b"\0")
            if argv[0] and (sandbox := sandbox_of(process)):
                if argv[4:5] == [b"--argv0"]:  # A pod's Python is started through its loader.
                    argv = argv[6:]
                module = argv[argv.index(b"-m") + 1].decode() if b"-m" in argv[:3] else ""
                found.append(Process(int(process.name), started, sandbox, module))
    return found


class Disk:
    """A small filesystem that is mounted only in the mount namespace of `holder`."""

    def __init__(self, holder, mountpoint):
        self._enter = ["nsenter", f"--target={holder}", "--mount", "--pid"]
        self.mountpoint = str(mountpoint)
        self.path = Path(f"/proc/{holder}/root{mountpoint}")
        self.path.mkdir()
        self._run("mount", "-t", "tmpfs", "-o", "size=1g", "faults")
        device = self.path.stat().st_dev
        self.device = f"{os.major(device)}:{os.minor(device)}"

    def _run(self, *argv):
        subprocess.run([*self._enter, *argv, self.mountpoint], check=True)

    @contextlib.contextmanager
    def full(self):
        # Shrunk first, since filling it takes memory.
        self._run("mount", "-o", f"remount,size={shutil.disk_usage(self.path).used + 2**25}")
        filler = self.path / "filler"
        try:
            with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
                while file.write(bytes(2**20)):
                    pass
            yield
        finally:
            filler.unlink()
            self._run("mount", "-o", "remount,size=1g")

    def close(self):
        self._run("umount", "--lazy")


class LocalSite:
    millicores = 1000  # a weight, and a small one starves on a busy machine

    def __init__(self, directory):
        self.network = Network(directory)
        self.disk = Disk(self.network._holder.pid, directory / "state")
        # Onggi's own code is linked from the checkout's disk, and would be copied to any other.
        (bundles := directory / "bundles").mkdir(0o700)
        (self.disk.path / "bundles").symlink_to(bundles)
        self.settings = {"ONGGI_HOME": self.disk.mountpoint, "ONGGI_DISK_RESERVE": "0"}
        self.relays = {}
        # A sandbox can dial this one as a literal, which it cannot a loopback address.
        self.forbidden_address = "203.0.113.77"
        add = ["ip", "address", "add", self.forbidden_address, "dev", "lo"]
        subprocess.run(self.network.command(add), check=True)

    def processes(self):
        folder = r"/(?:workspaces|trash)/([0-9a-f-]{36})"

        def sandbox_of(process):
            inside = re.match(
                re.escape(self.disk.mountpoint) + folder, os.readlink(process / "cwd")
            )
            mounts = "" if inside else (process / "mountinfo").read_text()
            inside = inside or re.search(f" {self.disk.device} {folder}", mounts)
            return inside and inside[1]

        return _processes(sandbox_of)

    def holdings(self):
        """Whose each thing is, by kind: those that a sandbox has while it runs, then the rest."""
        processes = self.processes()
        running = {each.sandbox: None for each in processes}
        folders = [*self.disk.path.glob("workspaces/*"), *self.disk.path.glob("trash/*")]
        return {
            "process": list(running),
            **{
                module: [each.sandbox for each in processes if each.module == module]
                for module in (KEEPER, WORKER, SIDEKICK)
            },
        }, {"folder": [each.name for each in folders]}

    def kill_sandbox(self, sandbox):
        return sum(each.kill() for each in self.processes() if each.sandbox == sandbox)

    def close(self):
        for each in self.processes():
            each.kill()
        self.network.close()  # and the disk with it


class ClusterSite:
    """Its claims get volumes on one small disk, from a provisioner of the test's own."""

    millicores = 80  # five must fit on the node beside the pods of other tests
    _SPARE_VOLUMES = 6

    def __init__(self, directory, cluster):
        self._cluster, self.network = cluster, cluster.network
        self._namespace = namespace = cluster.namespace()
        node = (ROOT / "run/init.pid").read_text().split()[0]
        self.disk = Disk(node, f"/var/lib/{namespace}")
        self.forbidden_address = self.network.next_address()

        config = json.loads(cluster.kubectl("config", "view", "--minify", "--output=json"))
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        tls = ssl.create_default_context(cafile=server["certificate-authority"])
        tls.load_cert_chain(user["client-certificate"], user["client-key"])
        self._api = httpx.Client(
            base_url=f"{server['server']}/api/v1", verify=tls, trust_env=False, timeout=60
        )
        # At the node's address, which the API server's certificate names.
        relay = Relay(self.network, (NODE_IP, self._api.base_url.port), address=NODE_IP)
        self.relays = {"Kubernetes API": relay}
        server["server"] = f"https://{NODE_IP}:{relay.port}"
        (directory / "kubeconfig").write_text(json.dumps(config))
        self.settings = {
            "KUBECONFIG": str(directory / "kubeconfig"),
            "ONGGI_RUNTIME": "kubernetes",
            "ONGGI_KUBERNETES_NAMESPACE": namespace,
            "ONGGI_KUBERNETES_IMAGE": cluster.images["workspace"],
            "ONGGI_KUBERNETES_SIDEKICK_IMAGE": cluster.images["workspace"],
            "ONGGI_KUBERNETES_STORAGE_CLASS": namespace,
        }
        self._pods = {}  # every one that was ever seen: its uid to its sandbox
        self._closing = threading.Event()
        self._provisioner = threading.Thread(target=self._provision, daemon=True)
        self._provisioner.start()

    def _ask(self, method, path, **options):
        with self.network.entered():
            return self._api.request(method, path, **options)

    def _list(self, kind):
        return self._ask("GET", f"/namespaces/{self._namespace}/{kind}").json()["items"]

    def _provision(self):
        ours = {"labelSelector": f"faults={self._namespace}"}
        while not self._closing.wait(0.5):
            self._note_pods()
            volumes = self._ask("GET", "/persistentvolumes", params=ours).json()["items"]
            for each in volumes:
                if each["status"]["phase"] == "Released":
                    self._ask("DELETE", f"/persistentvolumes/{each['metadata']['name']}")
                    shutil.rmtree(self.disk.path / each["metadata"]["name"], ignore_errors=True)
            spare = sum("claimRef" not in each["spec"] for each in volumes)
            for _ in range(self._SPARE_VOLUMES - spare):
                self._add_volume()
        self._ask("DELETE", "/persistentvolumes", params=ours)

    def _add_volume(self):
        name = f"faults-{uuid.uuid4()}"
        (self.disk.path / name).mkdir()
        anywhere = {"key": "kubernetes.io/hostname", "operator": "Exists"}
        volume = {
            "metadata": {"name": name, "labels": {"faults": self._namespace}},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "storageClassName": self._namespace,
                "local": {"path": f"{self.disk.mountpoint}/{name}"},
                "nodeAffinity": {
                    "required": {"nodeSelectorTerms": [{"matchExpressions": [anywhere]}]}
                },
            },
        }
        self._ask("POST", "/persistentvolumes", json=volume).raise_for_status()

    def _note_pods(self):
        self._pods |= {each["metadata"]["uid"]: _sandbox(each) for each in self._list("pods")}

    def processes(self):
        def sandbox_of(process):
            pod = re.search(r"/pod([0-9a-f-]{36})/", (process / "cgroup").read_text())
            return pod and self._pods.get(pod[1])

        self._note_pods()
        return _processes(sandbox_of)

    def holdings(self):
        pods, secrets, claims = (
            [_sandbox(each) for each in self._list(kind)]
            for kind in ("pods", "secrets", "persistentvolumeclaims")
        )
        processes = self.processes()
        return {
            "pod": pods,
            "Secret": secrets,
            "process": list({each.sandbox for each in processes}),
            WORKER: [each.sandbox for each in processes if each.module == WORKER],
        }, {"claim": claims}

    def kill_sandbox(self, sandbox):
        """As when its node is drained: the programs die, and the pod is deleted."""
        for each in self.processes():
            if each.sandbox == sandbox:
                each.kill()
        return self._ask("DELETE", f"/namespaces/{self._namespace}/pods/onggi-{sandbox}").is_success

    def close(self):
        self._closing.set()
        self._provisioner.join()
        self._cluster.delete_namespace(self._namespace)
        self._api.close()
        self.relays["Kubernetes API"].close()
        self.disk.close()


def _sandbox(manifest):
    return manifest["metadata"]["labels"]["onggi/sandbox"]
