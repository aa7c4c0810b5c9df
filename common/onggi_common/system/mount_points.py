"""Makes the places in a workspace's system that a runtime mounts something on.

The system is untrusted, and a mount would follow a link out of it. No program of the workspace's
runs while this does, so what is checked here stays so.
"""

import os
import stat


def make_mount_point(root: str, path: str, *, is_file: bool = False) -> None:
    """Replaces any link or other file in the way. What it makes belongs to the root's owner."""
    owner = os.stat(root)
    *folders, last = path.strip("/").split("/")
    kinds = [*(stat.S_IFDIR for _ in folders), stat.S_IFREG if is_file else stat.S_IFDIR]
    place = root
    for name, kind in zip((*folders, last), kinds, strict=True):
        place = f"{place}/{name}"
        if os.path.lexists(place):
            if stat.S_IFMT(os.lstat(place).st_mode) == kind:
                continue
            os.unlink(place)
        if kind == stat.S_IFDIR:
            os.mkdir(place, 0o755)
        else:
            os.close(os.open(place, os.O_CREAT | os.O_EXCL, 0o644))
        os.chown(place, owner.st_uid, -1, follow_symlinks=False)
