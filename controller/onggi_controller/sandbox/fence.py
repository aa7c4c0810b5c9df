"""What a sidekick is told to enforce, and the proof that a sandbox's traffic ends there."""

import secrets

from onggi_common.channel.framing import Message
from onggi_controller.company_proxy import upstream_proxy
from onggi_controller.crypto.trust import upstream_certificates
from onggi_controller.runtimes.interface import Runtime, RuntimeFailedError
from onggi_controller.sandbox.calls import call
from onggi_controller.settings import Settings
from onggi_controller.store.tables import Workspace

_PROBE = {"address": "198.18.0.1", "port": 1}
_DENY_ALL: Message = {"denyByDefault": True, "allowed": [], "denied": []}


def chosen_policy(workspace: Workspace, settings: Settings) -> tuple[str, Message]:
    """Returns the source and the content of the first `egressPolicy` that is set."""
    if workspace.owner:  # a warm sandbox reaches nothing, whatever the defaults
        for source, layer in (
            ("template", workspace.spec),
            ("organization", workspace.owner.organization.defaults),
            ("operator", settings.defaults.to_spec()),
        ):
            if "egressPolicy" in layer:
                return source, _DENY_ALL | layer["egressPolicy"]
    return "operator", _DENY_ALL


def sidekick_configuration(
    workspace: Workspace, settings: Settings, own_port: int, closed: Message
) -> Message:
    own_ports = [port for port in (own_port, settings.metrics_port) if port]
    if "internalPorts" in closed:  # in a cluster, the controller is not on the sidekick's host
        closed = closed | {"internalPorts": sorted({*closed["internalPorts"], *own_ports})}
    return {
        "policy": chosen_policy(workspace, settings)[1],
        "grants": workspace.grants if settings.egress_grants else [],
        "gitHosts": workspace.git_hosts,
        "installUntil": workspace.install_until if workspace.install_phase == "open" else None,
        "internal": settings.egress_internal,
        "trusted": upstream_certificates(settings),
        "upstream": upstream_proxy(settings),
        "closed": {"networks": []}
        | closed
        | {"localPorts": own_ports + closed.get("localPorts", [])},
    } | ({"adviseFor": workspace.id} if workspace.stock_client else {})


async def prove_fence(runtime: Runtime, sandbox_id: str) -> None:
    """Has the worker connect out, and asks the trusted sidekick whether that reached it."""
    for _ in range(2):  # a sidekick that restarts in between has forgotten what it saw
        nonce = {"nonce": secrets.token_hex(16)}
        await call(runtime, sandbox_id, "worker", "probe", _PROBE | nonce)
        proof = await call(runtime, sandbox_id, "sidekick", "proof", nonce)
        if proof.get("seen") is True:
            return
    raise RuntimeFailedError(
        "a test connection from the sandbox did not end at its egress proxy, so it was "
        "stopped; run `onggi doctor` on the server"
    )
