"""A pod borrows its system from Onggi's image, until the first `sudo` makes it the pod's own.

A pod cannot mount an overlay, and a copy at every start would be slow. So the image keeps its
system in the base, and the folders that the pod mounts from its volume start as links into that.
Each link is later swapped for a copy, while programs run.

`python -m onggi_worker.rootfs.borrowed VOLUME FOLDER...` is the pod's init container.
"""

import ctypes
import os
import subprocess
import sys

from onggi_common.sandbox import (
    ARRIVED_SYSTEM,
    BASE_SYSTEM,
    OWN_SYSTEM,
    POD_SYSTEM_FOLDERS,
    SANDBOX_CODE,
    SANDBOX_HOME,
)
from onggi_common.system.mount_points import make_mount_point
from onggi_worker.snapshots import folders

# While this is at the top, the system holds nothing of the user's, and is laid out at each start.
_BORROWED, _DRAFT = ".onggi-borrowed", ".onggi-draft"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def lay_out(volume: str, mounted: list[str]) -> None:
    """A volume's root belongs to root, which git and rsync refuse, so both are subfolders."""
    if not os.path.exists(home := f"{volume}/home"):
        os.mkdir(home)
        os.chmod(home, 0o700)  # This also drops the set-group-id bit that it inherited.
    system, old = f"{volume}/system", f"{volume}/old-system"
    folders.remove(old)
    if os.path.isdir(arrived := f"{home}/{ARRIVED_SYSTEM}") and not os.path.islink(arrived):
        if os.path.exists(system):
            os.rename(system, old)
        os.rename(arrived, system)
    elif mounted and (not os.path.exists(system) or os.path.exists(f"{system}/{_BORROWED}")):
        try:
            _borrow(system, old)
        except OSError:
            # A full volume must still start, so that it can be cleaned. The last layout will do.
            if not os.path.exists(system):
                folders.remove(old)
                raise
    folders.remove(old)
    if not mounted:
        return
    for path in (*mounted, *([SANDBOX_HOME] if "home" in mounted else [])):
        make_mount_point(system, path)
    if not os.path.islink(code := system + SANDBOX_CODE):
        folders.remove(code)
        os.symlink(os.readlink(SANDBOX_CODE), code)


def _borrow(system: str, draft: str) -> None:
    os.mkdir(draft)
    os.chmod(draft, 0o755)
    _copy("/", list(POD_SYSTEM_FOLDERS), draft)
    # A change that was made without `sudo` would be lost at the next start, so none is allowed.
    subprocess.run(["chmod", "-R", "a-w", *POD_SYSTEM_FOLDERS], cwd=draft, check=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        os.symlink(f"usr/{name}", f"{draft}/{name}")
    os.close(os.open(f"{draft}/{_BORROWED}", os.O_CREAT, 0o644))
    if os.path.exists(system):
        _exchange(draft, system)
    else:
        os.rename(draft, system)


def make_own() -> None:
    """Replaces each link into the base with a copy. After an interruption, call it again."""
    from pathlib import Path

    from onggi_common.home.flush import flush_file_system
    from onggi_worker.rootfs import fitting

    links = [
        f"{top}/{each.name}"
        for top in POD_SYSTEM_FOLDERS
        for each in os.scandir(f"{OWN_SYSTEM}/{top}")
        if each.is_symlink() and os.readlink(each) == f"{BASE_SYSTEM}/{top}/{each.name}"
    ]
    folders.remove(draft := f"{OWN_SYSTEM}/{_DRAFT}")
    os.mkdir(draft)
    try:
        if links:
            _copy(BASE_SYSTEM, links, draft)
        Path(OWN_SYSTEM, _BORROWED).unlink(missing_ok=True)
        flush_file_system(Path(draft))
        subprocess.run(
            ["chmod", "-R", "u+w", *POD_SYSTEM_FOLDERS], cwd=OWN_SYSTEM, stderr=subprocess.DEVNULL
        )
        for path in links:
            _exchange(f"{draft}/{path}", f"{OWN_SYSTEM}/{path}")
    finally:
        folders.remove(draft)
    fitting.finish(OWN_SYSTEM, {})


def _copy(source: str, paths: list[str], target: str) -> None:
    """What only root may read is left out. Package managers make their locks and caches again."""
    packing = ["tar", "--create", "--ignore-failed-read", f"--directory={source}", "--", *paths]
    with subprocess.Popen(packing, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as packer:
        done = subprocess.run(
            ["tar", "--extract", f"--directory={target}"], stdin=packer.stdout, capture_output=True
        )
    if done.returncode or packer.returncode:
        raise OSError(done.stderr.decode(errors="replace").partition("\n")[0] or "tar failed")


def _exchange(one: str, other: str) -> None:
    """Swaps two names in one step, since a running program may need either at any moment."""
    libc, ends = ctypes.CDLL(None, use_errno=True), (os.fsencode(one), os.fsencode(other))
    if libc.renameat2(_AT_FDCWD, ends[0], _AT_FDCWD, ends[1], _RENAME_EXCHANGE):
        # NFS cannot do that.
        os.rename(other, aside := f"{one}.aside")
        os.rename(one, other)
        os.rename(aside, one)


if __name__ == "__main__":
    os.umask(0o022)
    try:
        lay_out(sys.argv[1], sys.argv[2:])
    except OSError as error:
        sys.exit(f"Its volume cannot be laid out: {error}")
