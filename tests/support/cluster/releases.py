"""The chart, installed in a namespace of its own with TLS from a test CA, and its users.

release = Release(cluster, directory)
release.install({"controller": {"replicas": 2}})  # again, with more values, for `helm upgrade`
laptop = release.laptop(home)
"""

import json
import re
import subprocess
import sys
import threading
import uuid
from pathlib import Path

from tests.support import authority
from tests.support.cluster.clusters import REGISTRY, TAG
from tests.support.cluster.networks import NodeNetwork
from tests.support.laptop import Laptop
from tests.support.mirror import MIRRORS
from tests.support.network import OPEN_LITERAL
from tests.support.registry import HOST as IMAGE_HOST
from tests.support.waiting import eventually

CHART = Path(__file__).parents[3] / "charts/onggi"
NAME, PORT = "onggi", 7420
# Small enough for many workspaces on two cores.
RESOURCES = {"cpu": "50m", "memory": "512Mi", "pvcSize": "1Gi"}
VALUES = {
    "images": {"registry": REGISTRY, "tag": TAG},
    "tls": {"secretName": "test-tls"},
    "egress": {"internal": [NodeNetwork.MOCKS, OPEN_LITERAL]},
    "workspaces": {
        "defaults": {"resources": RESOURCES},
        "mirrors": MIRRORS,
        "imageRegistries": [IMAGE_HOST],
    },
}

_DELETE_WORKSPACES = """
from onggi.api.client import Client
client = Client()
for workspace in (*client.workspaces(), *client.trashed()):
    client.delete(workspace.id, purge=True)
"""


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class RemoteLaptop(Laptop):
    def close(self):
        command = self.command([sys.executable, "-c", _DELETE_WORKSPACES])
        subprocess.run(command, env=self.env, check=True)


class Release:
    def __init__(self, cluster, directory, namespace=None):
        """With `namespace`, the release that another process installed from `directory`."""
        self.cluster = cluster
        self.namespace = namespace or cluster.namespace()
        self.sandbox_namespace = f"{self.namespace}-sandboxes"  # the chart makes it
        self.host = f"{NAME}.{self.namespace}.svc.cluster.local"
        self.domain = f"{self.namespace}.test"  # the certificate covers it, should `values` use it
        self.ca = directory / "ca.crt"
        self.values = VALUES | {"companyCA": authority.certificate()}
        self._forwarder = None
        if not namespace:
            cluster.delete_at_the_end(self.sandbox_namespace)
            self._issue_certificate(directory)

    def _issue_certificate(self, directory):
        def issue(name, *options):
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            files = ["-subj", f"/CN={name}", "-out", f"{name}.crt", "-keyout", f"{name}.key"]
            command = [*request.split(), *files, *options]
            subprocess.run(command, cwd=directory, check=True, capture_output=True)

        issue("ca", "-addext", "keyUsage=critical,keyCertSign")
        issue(
            *("tls", "-CA", "ca.crt", "-CAkey", "ca.key"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName=DNS:{self.host},DNS:*.{self.domain},IP:127.0.0.1"),
        )
        files = (f"--cert={directory}/tls.crt", f"--key={directory}/tls.key")
        self.kubectl("create", "secret", "tls", "test-tls", *files)

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def helm(self, *arguments, **options):
        return self.cluster.helm(f"--namespace={self.namespace}", *arguments, **options)

    def get(self, *arguments):
        return self.cluster.get(f"--namespace={self.namespace}", *arguments)

    def sandboxes(self, kind="pods", *arguments):
        """The objects of that kind in the sandboxes' namespace."""
        return self.cluster.get(f"--namespace={self.sandbox_namespace}", kind, *arguments)["items"]

    def install(self, values=None):
        """Install or upgrade, with `values` merged into those so far, and wait until it serves."""
        self.values = merged(self.values, values or {})
        self.close()
        try:
            upgrade = ("upgrade", "--install", NAME, CHART, "--values=-")
            self.helm(*upgrade, "--wait", "--timeout=75s", input=json.dumps(self.values))
            if self.cluster.is_ours and self.values["tls"]["secretName"]:
                eventually(self._answers)  # kube-proxy may route to a ready pod a second later
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.report()}") from None
        return self

    def _answers(self):
        ask = ["curl", "-fsm5", "--noproxy", "*", "--cacert", self.ca, f"{self.url}/readyz"]
        return not subprocess.run(self.cluster.network.command(ask), capture_output=True).returncode

    def report(self):
        """Gives the release's state and logs, to explain a failure."""
        controllers = "--selector=app.kubernetes.io/component=controller"
        asked = [("--namespace", self.namespace, "logs", controllers, "--tail=40")]
        for namespace in (self.namespace, self.sandbox_namespace):
            for question in (("get", "pods"), ("events", "--types=Warning")):
                asked.append(("--namespace", namespace, *question))
        return "\n".join(self.cluster.kubectl(*each, check=False) for each in asked)

    def admin(self, *arguments, input=""):
        command = ("exec", "--stdin", f"service/{NAME}", "--", "onggi", "admin")
        return self.kubectl(*command, *arguments, input=input)

    @property
    def url(self):
        if self.cluster.is_ours:
            return f"https://{self.host}:{self.values.get('service', {}).get('port', PORT)}"
        if not self._forwarder:
            forward = ["port-forward", f"service/{NAME}", f":{PORT}", "--address=127.0.0.1"]
            self._forwarder = subprocess.Popen(
                self.cluster.network.command(["kubectl", "-n", self.namespace, *forward]),
                env=self.cluster.env,
                stdout=subprocess.PIPE,
                text=True,
            )
            self._forwarded = re.search(r"127\S+", self._forwarder.stdout.readline())[0]
            # kubectl prints a line for each connection, and would block on a full pipe.
            threading.Thread(target=self._forwarder.stdout.read, daemon=True).start()
        return f"https://{self._forwarded}"

    def laptop(self, home, user=None, *key_options):
        """A logged-in user, a new one by default. Its `close` deletes the user's workspaces."""
        user = user or f"user-{uuid.uuid4().hex[:8]}"
        key = json.loads(self.admin("key", "create", user, *key_options, "--json"))["key"]
        login = {"ONGGI_ENDPOINT": self.url, "ONGGI_API_KEY": key, "SSL_CERT_FILE": str(self.ca)}
        return RemoteLaptop(home, self.cluster.network, login)

    def close(self):
        """Stop forwarding its port. The release itself ends with its namespace."""
        if self._forwarder:
            self._forwarder.terminate()
            self._forwarder.wait()
            self._forwarder = None
