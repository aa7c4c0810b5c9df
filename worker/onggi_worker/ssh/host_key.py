"""The `host_key {seed}` call, which delivers the SSH host key that the controller derives.

The seed is kept in memory, so no fork or snapshot inherits it. It is stored as a symlink's target,
which needs no free space. The controller sends it again before each connection that checks the key.
"""

import os

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message

_LINK = "/dev/shm/.onggi-host-key.v1"
_SEED_BYTES = 32


def given_seed() -> bytes | None:
    try:
        seed = bytes.fromhex(os.readlink(_LINK))
    except (OSError, ValueError):
        return None
    return seed if len(seed) == _SEED_BYTES else None


async def keep(arguments: Message, _channel: Channel) -> Message:
    draft = f"{_LINK}.{os.urandom(4).hex()}"
    try:
        os.symlink(arguments["seed"], draft)
        os.replace(draft, _LINK)
    except OSError as error:
        raise CallError("failed", f"cannot keep the host key: {error}") from None
    return {}
