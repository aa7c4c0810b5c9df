"""Each workspace's SSH host key, derived from the server's secret and the workspace's id.

So it is known without waking anything, is stored nowhere, and differs in a fork.
"""

from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from fastapi import APIRouter, Depends

from onggi_controller.crypto.server_secret import derive
from onggi_controller.services import channels
from onggi_controller.web.auth.access import TheContext, TheController, UsedWorkspace, WorkspaceId
from onggi_schema.api.host_keys import HostKey

router = APIRouter(prefix="/v1/workspaces/{workspace_id}/host-key", tags=["Onggi"])


async def _seed(workspace_id: WorkspaceId, controller: TheController) -> bytes:
    # The signed text of a token never holds a space, so a seed cannot serve as a token's signature.
    return derive(controller.signer.secret, f"host key {workspace_id}")


Seed = Annotated[bytes, Depends(_seed)]


@router.get("")
async def get_host_key(_workspace: UsedWorkspace, seed: Seed) -> HostKey:
    """The key to pin. It wakes nothing."""
    return _public(seed)


@router.post("")
async def present_host_key(workspace: UsedWorkspace, seed: Seed, context: TheContext) -> HostKey:
    """Wake the workspace, and have its SSH server present the key until it next stops."""
    await channels.call(context, workspace, "worker", "host_key", {"seed": seed.hex()})
    return _public(seed)


def _public(seed: bytes) -> HostKey:
    key = Ed25519PrivateKey.from_private_bytes(seed).public_key()
    return HostKey(public_key=key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode())
