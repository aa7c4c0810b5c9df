import json

import pytest

from onggi_controller.errors import SetupError
from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.runtimes.kubernetes import manifests
from onggi_controller.runtimes.kubernetes.settings import KubernetesSettings, read_settings

SHAPE = SandboxShape(cpu_millicores=1500, memory_bytes=4000, disk_bytes=9000)
SETTINGS = KubernetesSettings(namespace="sandboxes", image="theirs:1", sidekick_image="ours:1")
METADATA = {
    "name": "onggi-s1",
    "labels": {
        "app.kubernetes.io/name": "onggi",
        "app.kubernetes.io/component": "workspace",
        "onggi/sandbox": "s1",
    },
}
PYTHON = ["/opt/onggi/bin/python", "-I", "-m"]
EVERY = {"imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "FallbackToLogsOnError"}
OURS = EVERY | {
    "image": "ours:1",
    "workingDir": "/",
    "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
}
LOCKED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def test_only_our_image_gets_the_capability_and_the_key_in_the_whole_pod():
    fence = OURS | {
        "name": "fence",
        "command": [*PYTHON, "onggi_sidekick.pod.fence"],
        "securityContext": LOCKED
        | {"runAsUser": 0, "runAsGroup": 0, "runAsNonRoot": False}
        | {"capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}},
    }
    sidekick = OURS | {
        "name": "sidekick",
        "command": [*PYTHON, "onggi_sidekick.pod"],
        "securityContext": LOCKED | {"runAsUser": 1337, "runAsGroup": 1337},
        "restartPolicy": "Always",
        "env": [
            {"name": "ONGGI_NODE_IPS", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIPs"}}}
        ],
        "ports": [{"name": "channel", "containerPort": 15443}],
        "volumeMounts": [
            {"name": "sidekick", "mountPath": "/var/lib/sidekick"},
            {"name": "sidekick-memory", "mountPath": "/run/sidekick"},
            {"name": "channel", "mountPath": "/etc/sidekick", "readOnly": True},
        ],
    }
    home = OURS | {
        "name": "home",
        "image": "theirs:1",
        "command": [*PYTHON, "onggi_worker.rootfs.borrowed", "/volume", "etc", "opt", "usr", "var"],
        "securityContext": LOCKED | {"runAsUser": 1000, "runAsGroup": 1000},
        "volumeMounts": [{"name": "home", "mountPath": "/volume"}],
    }
    workspace = EVERY | {
        "name": "workspace",
        "image": "theirs:1",
        "command": [*PYTHON, "onggi_worker.pod"],
        "securityContext": LOCKED | {"runAsUser": 1000, "runAsGroup": 1000},
        "workingDir": "/home/sandbox",
        "env": [
            {"name": "HOME", "value": "/home/sandbox"},
            {"name": "KIMCHI_SANDBOX", "value": "1"},
            {"name": "LANG", "value": "C.UTF-8"},
            {"name": "LOGNAME", "value": "sandbox"},
            {"name": "SHELL", "value": "/bin/bash"},
            {"name": "USER", "value": "sandbox"},
        ],
        "resources": {"requests": {"cpu": "1500m", "memory": "4000"}, "limits": {"memory": "4000"}},
        "volumeMounts": [
            {"name": "home", "mountPath": "/etc", "subPath": "system/etc"},
            {"name": "home", "mountPath": "/opt", "subPath": "system/opt"},
            {"name": "home", "mountPath": "/usr", "subPath": "system/usr"},
            {"name": "home", "mountPath": "/var", "subPath": "system/var"},
            {"name": "home", "mountPath": "/.onggi/system", "subPath": "system"},
            {"name": "home", "mountPath": "/home/sandbox", "subPath": "home"},
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "run", "mountPath": "/run"},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    annotations = {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
        "kubectl.kubernetes.io/default-container": "workspace",
    }
    assert manifests.make_pod("s1", SHAPE, SETTINGS) == {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": METADATA | {"annotations": annotations},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "onggi",
            "dnsConfig": {"options": [{"name": "ndots", "value": "0"}]},
            "securityContext": {
                "fsGroup": 1000,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "initContainers": [fence, sidekick, home],
            "containers": [workspace],
            "volumes": [
                {"name": "home", "persistentVolumeClaim": {"claimName": "onggi-s1"}},
                {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "2000"}},
                {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1000"}},
                {"name": "run", "emptyDir": {"medium": "Memory", "sizeLimit": "125"}},
                {"name": "sidekick", "emptyDir": {}},
                {
                    "name": "sidekick-memory",
                    "emptyDir": {"medium": "Memory", "sizeLimit": "16777216"},
                },
                {"name": "channel", "secret": {"secretName": "onggi-s1", "defaultMode": 0o440}},
            ],
        },
    }


def test_nothing_owns_the_claim_or_the_secret():
    assert manifests.make_claim("s1", SHAPE, SETTINGS) == {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": METADATA,
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "9000"}}},
    }
    assert manifests.make_secret("s1", {"tls.key": "k"}) == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": METADATA,
        "type": "kubernetes.io/tls",
        "immutable": True,
        "stringData": {"tls.key": "k"},
    }


@pytest.fixture
def configure(monkeypatch):
    def configure(**values):
        for name, value in (SETTINGS.model_dump(exclude_unset=True) | values).items():
            text = value if isinstance(value, str) else json.dumps(value)
            monkeypatch.setenv(f"ONGGI_KUBERNETES_{name.upper()}", text)
        return read_settings()

    return configure


def test_the_operators_settings_reach_the_pod_and_the_claim(configure):
    tolerations = [{"key": "sandboxes", "operator": "Exists"}]
    settings = configure(
        pull_secrets=["registry"],
        storage_class="fast",
        runtime_class="kata",
        node_selector={"pool": "work"},
        tolerations=tolerations,
        annotations={"team": "tools"},
    )
    expected = manifests.make_pod("s1", SHAPE, SETTINGS)
    expected["metadata"]["annotations"]["team"] = "tools"
    expected["spec"] |= {
        "imagePullSecrets": [{"name": "registry"}],
        "runtimeClassName": "kata",
        "nodeSelector": {"pool": "work"},
        "tolerations": tolerations,
    }
    assert manifests.make_pod("s1", SHAPE, settings) == expected
    assert manifests.make_claim("s1", SHAPE, settings)["spec"]["storageClassName"] == "fast"


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"sidekick_image": ""}, "ONGGI_KUBERNETES_SIDEKICK_IMAGE: Field required"),
        ({"closed": ["10.0.0.0/33"]}, "ONGGI_KUBERNETES_CLOSED: "),
        ({"node_selector": "pool=work"}, "node_selector.* JSON"),
    ],
)
def test_a_bad_setting_is_named(configure, values, said):
    with pytest.raises(SetupError, match=said):
        configure(**values)
