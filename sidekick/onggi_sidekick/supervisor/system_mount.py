"""Mounts a workspace's own system, from the folder `system` in the current directory.

A system that was made from an image is an overlay, so all such systems share the image's disk. The
image belongs to one uid, and under root each workspace has another, so its owner is mapped. Where
the kernel or the file system can do neither, the workspace gets a copy.
"""

import os
import subprocess

from onggi_common.home.flush import flush_file_system
from onggi_common.sandbox import NETWORK_FILES, SANDBOX_CODE, SANDBOX_HOME, SYSTEM_PATH, UNMOUNTED
from onggi_common.system.mount_points import make_mount_point
from onggi_sidekick.supervisor import kernel
from onggi_sidekick.supervisor.plan import STAGE

SYSTEM = f"{STAGE}/system"
_LOWER = f"{STAGE}/image"
_WHOLE, _IMAGE, _CHANGES, _WORK = (f"system/{n}" for n in ("whole", "image", "changes", "work"))
_FOLDERS = ("/.onggi", "/dev", "/proc", "/run", "/sys", "/tmp", SANDBOX_CODE, SANDBOX_HOME)
_FILES = [f"/etc/{name}" for name in NETWORK_FILES]


def stage(uid: int | None, *, used: bool) -> None:
    os.mkdir(SYSTEM)
    try:
        _mount(uid)
    except OSError:
        if used:
            raise
        # The home must stay in reach, even if the image was not restored with it.
        open(f"{SYSTEM}/{UNMOUNTED}", "x").close()
    if used:
        for path in (*_FOLDERS, *_FILES):
            make_mount_point(SYSTEM, path, is_file=path in _FILES)


def _mount(uid: int | None) -> None:
    if not os.path.exists(_WHOLE):
        try:
            _overlay(uid)
            return
        except OSError:
            if os.listdir(_CHANGES):
                raise
        _copy(uid)
    kernel.bind(os.open(_WHOLE, os.O_PATH), SYSTEM)


def _overlay(uid: int | None) -> None:
    for folder in (_CHANGES, _WORK, _LOWER):
        os.makedirs(folder, exist_ok=True)
    if uid is None:
        kernel.bind(os.open(_IMAGE, os.O_PATH), _LOWER)
    else:
        os.chown(_CHANGES, uid, uid)
        kernel.bind_as_owned_by(_IMAGE, _LOWER, uid)
    kernel.mount_overlay(SYSTEM, f"lowerdir={_LOWER},upperdir={_CHANGES},workdir={_WORK},userxattr")


def _copy(uid: int | None) -> None:
    draft = f"{_WHOLE}.new"
    commands = [["rm", "-rf", draft], ["cp", "-a", "--reflink=auto", f"{_IMAGE}/.", draft]]
    if uid is not None:
        commands.append(["chown", "-hR", f"{uid}:{uid}", draft])
    for command in commands:
        if subprocess.run(command, env={"PATH": SYSTEM_PATH}).returncode:
            raise OSError("Its system cannot be copied from its image.")
    flush_file_system(os.open(draft, os.O_RDONLY))
    os.rename(draft, _WHOLE)
    os.unlink(_IMAGE)
