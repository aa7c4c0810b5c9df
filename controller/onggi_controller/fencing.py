"""What a sidekick is told to enforce, and the proof that a sandbox's traffic ends there."""

import secrets

from onggi_common.channel.framing import Message
from onggi_controller.calling import call
from onggi_controller.runtimes.interface import Runtime, RuntimeFailedError
from onggi_controller.settings import Settings
from onggi_controller.store.tables import Workspace

_PROBE = {"address": "198.18.0.1", "port": 1}
_DENY_ALL: Message = {"denyByDefault": True, "allowed": [], "denied": []}


def sidekick_configuration(
    workspace: Workspace, settings: Settings, own_port: int, closed: Message
) -> Message:
    policy = None
    if workspace.owner:  # a warm sandbox reaches nothing, whatever the defaults
        layers = (
            workspace.spec,
            workspace.owner.organization.defaults,
            settings.defaults.to_spec(),
        )
        policy = next((each["egressPolicy"] for each in layers if "egressPolicy" in each), None)
    own_ports = [port for port in (own_port, settings.metrics_port) if port]
    if "internalPorts" in closed:  # in a cluster, the controller is not on the sidekick's host
        closed = closed | {"internalPorts": sorted({*closed["internalPorts"], *own_ports})}
    return {
        "policy": _DENY_ALL | (policy or {}),
        "gitHosts": workspace.git_hosts,
        "installUntil": workspace.install_until if workspace.install_phase == "open" else None,
        "internal": settings.egress_internal,
        "closed": {"localPorts": own_ports, "networks": []} | closed,
    }


async def prove_fence(runtime: Runtime, sandbox_id: str) -> None:
    """The worker dials out, and the sidekick, whose word counts, says whether that reached it."""
    nonce = {"nonce": secrets.token_hex(16)}
    await call(runtime, sandbox_id, "worker", "probe", _PROBE | nonce)
    proof = await call(runtime, sandbox_id, "sidekick", "proof", nonce)
    if proof.get("seen") is not True:
        raise RuntimeFailedError(
            "a test connection from the sandbox did not end at its egress proxy, so it was "
            "stopped; run `onggi doctor` on the server"
        )
