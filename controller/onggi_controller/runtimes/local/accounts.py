"""Under root, each workspace runs as a uid and gid of its own that no account has.

They are drawn at random from 268 million, so that controllers which know nothing of each other need
no register in common.
"""

import grp
import os
import pwd
import secrets
from collections.abc import Callable
from pathlib import Path

from onggi_controller.runtimes.interface import RuntimeFailedError

# The first lies above what systemd and /etc/subuid hand out. The second is for a container that
# maps only 65536 ids.
_RANGES = (range(0x70000000, 0x7FFE0000), range(32768, 60000))


def usable_ids(uid_map: str, gid_map: str) -> range:
    def mapped(table: str) -> list[range]:
        rows = (map(int, line.split()) for line in table.splitlines())
        return [range(first, first + count) for first, _, count in rows]

    overlaps = (
        range(max(wanted.start, uids.start, gids.start), min(wanted.stop, uids.stop, gids.stop))
        for wanted in _RANGES
        for uids in mapped(uid_map)
        for gids in mapped(gid_map)
    )
    return max(overlaps, key=len, default=range(0))


def _known(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True


def choose_uid(taken: set[int]) -> int | None:
    """Returns None for an ordinary user, also one who is mapped to root in a user namespace."""
    if os.geteuid() != 0:
        return None
    ids = usable_ids(*(Path("/proc/self", name).read_text() for name in ("uid_map", "gid_map")))
    # The kernel's own files belong to the real root, whatever it is called here.
    if not ids and os.stat("/proc/version").st_uid != 0:
        return None
    for _ in range(min(len(ids), 1000)):
        uid = secrets.choice(ids)
        if uid not in taken and not _known(pwd.getpwuid, uid) and not _known(grp.getgrgid, uid):
            return uid
    raise RuntimeFailedError(
        "Onggi runs as root and has no unprivileged uid to give a sandbox. "
        "Run it as an ordinary user, or map 65536 ids into its container."
    )
