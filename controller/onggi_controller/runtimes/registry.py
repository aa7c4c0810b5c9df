"""The runtimes that ONGGI_RUNTIME can name. No other module looks at a runtime's name.

Each runtime's code is imported only when it is used, because the Kubernetes client is an optional
extra and is slow to import.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from onggi_controller.errors import SetupError
from onggi_controller.runtimes.interface import Runtime, Volume
from onggi_controller.settings import Settings


@dataclass(frozen=True)
class RuntimeKind:
    # Takes the state directory, the settings, the secret for channels and the server's port.
    create: Callable[[Path, Settings, bytes, int], Runtime]
    # Takes the state directory. `onggi admin` calls it beside a server, so it must change nothing.
    list_volumes: Callable[[Path], Awaitable[list[Volume]]]
    # Whether sandboxes run on the server's own machine. If so, their sidekicks can reach its
    # loopback, the CLI there is given a key, and `onggi down` may stop the server.
    on_this_machine: bool
    # Whether every workspace has a system of its own, whatever its template says.
    has_own_system: bool


def _create_local(state: Path, settings: Settings, _secret: bytes, _port: int) -> Runtime:
    from onggi_controller.runtimes.local import LocalRuntime

    return LocalRuntime(state, settings.disk_reserve)


async def _list_local_volumes(state: Path) -> list[Volume]:
    from onggi_controller.runtimes.local.volumes import list_volumes

    return list_volumes(state / "workspaces")


def _create_kubernetes(_state: Path, _settings: Settings, secret: bytes, port: int) -> Runtime:
    _require_kubernetes_client()
    from onggi_controller.runtimes.kubernetes import KubernetesRuntime

    return KubernetesRuntime(secret, port)


async def _list_kubernetes_volumes(_state: Path) -> list[Volume]:
    _require_kubernetes_client()
    from onggi_controller.runtimes.kubernetes.volumes import connect_and_list_claims

    return await connect_and_list_claims()


def _require_kubernetes_client() -> None:
    if not find_spec("kubernetes"):
        raise SetupError('Kubernetes needs an extra: pip install ".[kubernetes]"')


RUNTIMES = {
    "local": RuntimeKind(
        _create_local, _list_local_volumes, on_this_machine=True, has_own_system=False
    ),
    "kubernetes": RuntimeKind(
        _create_kubernetes, _list_kubernetes_volumes, on_this_machine=False, has_own_system=True
    ),
}


def runtime_kind(settings: Settings) -> RuntimeKind:
    if settings.runtime not in RUNTIMES:
        raise SetupError(f"ONGGI_RUNTIME: it must be one of {', '.join(RUNTIMES)}")
    return RUNTIMES[settings.runtime]
