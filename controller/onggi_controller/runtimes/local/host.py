"""What this machine has to offer a sandbox: tools, user namespaces, disk, and systemd's scopes."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from onggi_common.sandbox import SYSTEM_PATH
from onggi_common.system import user_namespaces
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.runtimes.local import accounts

_PACKAGES = {
    "bwrap": "bubblewrap",
    "ip": "iproute2",
    "nft": "nftables",
    "setsid": "util-linux",
    "unshare": "util-linux",
}


def tool(name: str) -> str:
    # The user's PATH is not used, since a workspace's uid could not run programs in their home.
    if path := shutil.which(name, path=SYSTEM_PATH):
        return path
    raise RuntimeFailedError(f"`{name}` is not installed. Install it, then run `onggi doctor`.")


def run_tool(
    name: str, *arguments: str | Path, uid: int | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [tool(name), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd="/",
        env=tool_environment(),
        user=uid,
        group=uid,
        extra_groups=None if uid is None else [],
    )


def tool_environment() -> dict[str, str]:
    # XDG_RUNTIME_DIR is where systemd-run finds the user's manager.
    return {"PATH": SYSTEM_PATH, "XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}"}


def unshare() -> str:
    if user_namespaces.restricted() and user_namespaces.profile_installed():
        return str(user_namespaces.UNSHARE)
    return tool("unshare")


def missing_tools() -> str | None:
    missing = [name for name in _PACKAGES if not shutil.which(name, path=SYSTEM_PATH)]
    if not missing:
        return None
    packages = " ".join(sorted({_PACKAGES[name] for name in missing}))
    return (
        f"Sandboxes need {', '.join(missing)}. "
        f"Install with the system's package manager, as in `sudo apt install {packages}`."
    )


def blocked_namespaces() -> str | None:
    try:
        uid = accounts.choose_uid(taken=set())
    except RuntimeFailedError as error:
        return str(error)
    done = run_tool(unshare(), "--map-root-user", "--net", "--mount", "true", uid=uid)
    if done.returncode == 0:
        return None
    if user_namespaces.restricted():
        return (
            "AppArmor blocks the user namespaces that sandboxes are made of. "
            "Run `onggi doctor` on that machine to install a profile that allows them."
        )
    return (
        f"User namespaces, which sandboxes are made of, are blocked ({done.stderr.strip()}). "
        "Check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone, "
        "or a container's seccomp profile, then run `onggi doctor`."
    )


def low_disk(state: Path, reserve_bytes: int) -> str | None:
    free = shutil.disk_usage(state).free
    if free >= reserve_bytes:
        return None
    return (
        f"The disk that holds workspaces has {free / 2**30:.1f} GiB free, below its reserve of "
        f"{reserve_bytes / 2**30:.1f} GiB. Free some space, delete a workspace, "
        "or lower ONGGI_DISK_RESERVE."
    )


@functools.cache
def scope_command() -> list[str]:
    """Returns the command prefix that asks systemd for a delegated version 2 cgroup, if it can."""
    if not all(map(os.path.exists, ("/sys/fs/cgroup/cgroup.controllers", "/run/systemd/system"))):
        return []
    manager = "--system" if os.geteuid() == 0 else "--user"
    options = [manager, "--scope", "--quiet", "--collect", "--description=Onggi workspace"]
    command = [tool("systemd-run"), *options, "--property=Delegate=yes"]
    # By default, newer versions end the whole scope when one process runs out of memory.
    for candidate in ([*command, "--property=OOMPolicy=continue"], command):
        if run_tool(*candidate, "true").returncode == 0:
            return candidate
    return []


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
