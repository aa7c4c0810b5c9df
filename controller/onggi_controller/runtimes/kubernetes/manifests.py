"""The three objects of a sandbox, built without I/O.

All three have one name, so the API server itself refuses a second pod on a volume. None has an
owner reference: no garbage collector, and no `helm uninstall`, can take a volume away.
"""

from collections.abc import Sequence
from typing import Any

from onggi_common.sandbox import (
    OWN_SYSTEM,
    POD_SYSTEM_FOLDERS,
    SANDBOX_ENVIRONMENT,
    SANDBOX_HOME,
    SANDBOX_PYTHON,
)
from onggi_controller.runtimes.interface import SandboxShape, Volume
from onggi_controller.runtimes.kubernetes.settings import KubernetesSettings

Manifest = dict[str, Any]

CHANNEL_PORT = 15443
GRACE_SECONDS = 5
SANDBOX_LABEL = "onggi/sandbox"
WORKSPACE_LABEL = "onggi/workspace"
EMPTY_LABEL = "onggi/empty"
RESTORES_LABEL = "onggi/restores"
_SYSTEM_FOLDERS = "onggi/system-folders"
_LABELS = {"app.kubernetes.io/name": "onggi", "app.kubernetes.io/component": "workspace"}
SELECTOR = ",".join([*(f"{key}={value}" for key, value in _LABELS.items()), SANDBOX_LABEL])

_WORKSPACE_UID, _SIDEKICK_UID = 1000, 1337
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_PYTHON = (SANDBOX_PYTHON, "-I", "-m")


def object_name(sandbox_id: str) -> str:
    return f"onggi-{sandbox_id}"


def make_claim(sandbox_id: str, shape: SandboxShape, settings: KubernetesSettings) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": _metadata(sandbox_id),
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": str(shape.disk_bytes)}},
            **_those_set(storageClassName=settings.storage_class),
        },
    }


def make_secret(sandbox_id: str, files: dict[str, str]) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": _metadata(sandbox_id),
        "type": "kubernetes.io/tls",
        "immutable": True,
        "stringData": files,
    }


def make_pod(
    sandbox_id: str,
    shape: SandboxShape,
    settings: KubernetesSettings,
    folders: Sequence[str] = POD_SYSTEM_FOLDERS,
) -> Manifest:
    """`folders` are mounted from the workspace's own system. With none, that is set aside."""
    name = object_name(sandbox_id)
    annotations = settings.annotations | {
        _SAFE_TO_EVICT: "true",  # until it is assigned, so that an autoscaler may evict it
        "kubectl.kubernetes.io/default-container": "workspace",
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(sandbox_id) | {"annotations": annotations},
        "spec": {
            # Only the sidekick restarts in place. Any other start is a new pod, with a new fence
            # proof.
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "onggi",
            # The sidekick answers every name, so a search domain that was tried first would win.
            "dnsConfig": {"options": [{"name": "ndots", "value": "0"}]},
            "securityContext": {
                "fsGroup": _WORKSPACE_UID,
                # Otherwise each start makes all of the user's files writable by their group.
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "initContainers": [_fence(settings), _sidekick(settings), _home(settings, folders)],
            "containers": [_workspace(shape, settings, folders)],
            "volumes": [
                {"name": "home", "persistentVolumeClaim": {"claimName": name}},
                *(_scratch(name, size) for name, size in shape.scratch_bytes.items()),
                {"name": "sidekick", "emptyDir": {}},
                _scratch("sidekick-memory", 16 * 2**20),  # its configuration holds secrets
                {"name": "channel", "secret": {"secretName": name, "defaultMode": 0o440}},
            ],
            **_those_set(
                imagePullSecrets=[{"name": secret} for secret in settings.pull_secrets],
                runtimeClassName=settings.runtime_class,
                nodeSelector=settings.node_selector,
                tolerations=settings.tolerations,
            ),
        },
    }


def make_label(volume: Volume) -> Manifest:
    """A merge patch that labels a claim with its workspace, in case the store is lost."""
    labels = {
        WORKSPACE_LABEL: volume.workspace_id,
        EMPTY_LABEL: "true" if volume.empty else "false",
        RESTORES_LABEL: str(volume.restores),
    }
    return {"metadata": {"labels": labels}}


def make_system_note(folders: list[str]) -> Manifest:
    """A merge patch that notes on a claim which of its system's folders a pod is to mount."""
    return {"metadata": {"annotations": {_SYSTEM_FOLDERS: " ".join(folders)}}}


def system_folders(claim: Manifest) -> list[str]:
    noted = claim["metadata"].get("annotations", {}).get(_SYSTEM_FOLDERS, "")
    return sorted({*POD_SYSTEM_FOLDERS, *noted.split()})


def make_assignment(workspace_id: str) -> Manifest:
    """A merge patch for a pod that now holds someone's work."""
    return {
        "metadata": {
            "labels": {WORKSPACE_LABEL: workspace_id},
            "annotations": {_SAFE_TO_EVICT: "false", "karpenter.sh/do-not-disrupt": "true"},
        }
    }


def _fence(settings: KubernetesSettings) -> Manifest:
    container = _own_container("fence", 0, [*_PYTHON, "onggi_sidekick.pod.fence"], settings)
    container["securityContext"]["capabilities"]["add"] = ["NET_ADMIN"]
    return container


def _sidekick(settings: KubernetesSettings) -> Manifest:
    node_addresses = {"fieldRef": {"fieldPath": "status.hostIPs"}}
    return _own_container("sidekick", _SIDEKICK_UID, [*_PYTHON, "onggi_sidekick.pod"], settings) | {
        "restartPolicy": "Always",
        "env": [{"name": "ONGGI_NODE_IPS", "valueFrom": node_addresses}],
        "ports": [{"name": "channel", "containerPort": CHANNEL_PORT}],
        "volumeMounts": [
            {"name": "sidekick", "mountPath": "/var/lib/sidekick"},
            {"name": "sidekick-memory", "mountPath": "/run/sidekick"},
            {"name": "channel", "mountPath": "/etc/sidekick", "readOnly": True},
        ],
    }


def _home(settings: KubernetesSettings, folders: Sequence[str]) -> Manifest:
    command = [*_PYTHON, "onggi_worker.rootfs.borrowed", "/volume", *folders]
    return _own_container("home", _WORKSPACE_UID, command, settings) | {
        "image": settings.image,  # The system that it lays out is this image's.
        "volumeMounts": [{"name": "home", "mountPath": "/volume"}],
    }


def _workspace(
    shape: SandboxShape, settings: KubernetesSettings, folders: Sequence[str]
) -> Manifest:
    memory = {"memory": str(shape.memory_bytes)}
    parts = {f"/{name}": f"system/{name}" for name in folders}
    # A part that is missing would have to be made, which a full volume refuses. The image has a
    # link to where the system would be in the whole volume.
    parts |= {OWN_SYSTEM: "system"} if folders else {"/.onggi/volume": ""}
    parts[SANDBOX_HOME] = "home"
    return _container("workspace", _WORKSPACE_UID, [*_PYTHON, "onggi_worker.pod"], settings) | {
        "image": settings.image,
        "workingDir": SANDBOX_HOME,
        "env": [{"name": name, "value": value} for name, value in SANDBOX_ENVIRONMENT.items()],
        "resources": {"requests": {"cpu": f"{shape.cpu_millicores}m"} | memory, "limits": memory},
        "volumeMounts": [
            *({"name": "home", "mountPath": path, "subPath": part} for path, part in parts.items()),
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "run", "mountPath": "/run"},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }


def _own_container(
    name: str, uid: int, command: list[str], settings: KubernetesSettings
) -> Manifest:
    return _container(name, uid, command, settings) | {
        "image": settings.sidekick_image,
        "workingDir": "/",
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
    }


def _container(name: str, uid: int, command: list[str], settings: KubernetesSettings) -> Manifest:
    return {
        "name": name,
        "command": command,
        "imagePullPolicy": settings.image_pull_policy,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsUser": uid,
            "runAsGroup": uid,
            "runAsNonRoot": uid != 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _scratch(name: str, size: int) -> Manifest:
    # In memory, a write past the limit fails. On disk, the whole pod would be evicted for it.
    return {"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}


def _metadata(sandbox_id: str) -> Manifest:
    return {"name": object_name(sandbox_id), "labels": _LABELS | {SANDBOX_LABEL: sandbox_id}}


def _those_set(**fields: object) -> Manifest:
    return {key: value for key, value in fields.items() if value}
