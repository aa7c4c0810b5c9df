"""What a sidekick is told to enforce, and the proof that a sandbox's traffic ends there."""

import secrets

from onggi_common.channel.framing import Message
from onggi_controller.calling import call
from onggi_controller.runtimes.interface import Runtime, RuntimeFailedError
from onggi_controller.settings import Settings
from onggi_controller.store.tables import Workspace
from onggi_schema.template import EgressPolicy, Template

_PROBE = {"address": "198.18.0.1", "port": 1}


def sidekick_configuration(workspace: Workspace, settings: Settings, own_port: int) -> Message:
    policy = (
        Template.model_validate(workspace.spec).egress_policy
        or settings.defaults.egress_policy
        or EgressPolicy()
    )
    return {
        "policy": {
            "denyByDefault": policy.deny_by_default,
            "allowed": policy.allowed,
            "denied": policy.denied,
        },
        "gitHosts": workspace.git_hosts,
        "internal": settings.egress_internal,
        "closed": {"localPorts": [own_port], "networks": []},
    }


async def prove_fence(runtime: Runtime, workspace_id: str) -> None:
    """The worker dials out, and the sidekick, whose word counts, says whether that reached it."""
    nonce = {"nonce": secrets.token_hex(16)}
    await call(runtime, workspace_id, "worker", "probe", _PROBE | nonce)
    proof = await call(runtime, workspace_id, "sidekick", "proof", nonce)
    if proof.get("seen") is not True:
        raise RuntimeFailedError(
            "a test connection from the sandbox did not end at its egress proxy, so it was "
            "stopped; run `onggi doctor` on the server"
        )
