"""Hands a system that was unpacked from a snapshot or an image over to the runtime."""

import os
from pathlib import Path

from onggi_common.channel.framing import Message
from onggi_common.home.flush import flush_file_system
from onggi_common.sandbox import ARRIVED_SYSTEM
from onggi_worker.snapshots import folders
from onggi_worker.system import own_system
from onggi_worker.system.environment import in_home


def hand_over() -> Message:
    """Gives the reply's `systemFolders`: those that a pod must mount, as it cannot mount a root.

    The runtime looks only at the new name, so it never takes half a system.
    """
    unpacked, arrived = in_home(own_system.PACKED_NAME), in_home(ARRIVED_SYSTEM)
    if os.path.islink(unpacked) or not os.path.exists(f"{unpacked}/{own_system.RECORD}"):
        return {}
    folders.remove(arrived)
    os.rename(unpacked, arrived)
    flush_file_system(Path(arrived))
    with os.scandir(arrived) as entries:
        names = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
    return {"systemFolders": sorted(names)}
