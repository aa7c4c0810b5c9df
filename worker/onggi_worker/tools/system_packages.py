"""The commands that install a system's packages, with whichever package manager it has."""

import shutil
from collections.abc import Sequence

from onggi_common.sandbox import SYSTEM_PATH
from onggi_common.system.libraries import find_libraries
from onggi_worker.system import own_system

# dpkg need not flush each file, since the whole volume is flushed when the install ends.
_APT = "-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=0 --no-install-recommends"
_MANAGERS = {
    "apt-get": (f"-q -y {_APT} install", "libatomic1"),
    "dnf": ("-y install", "libatomic"),
    "microdnf": ("-y install", "libatomic"),
}


def manager() -> str | None:
    return next((name for name in _MANAGERS if shutil.which(name, path=SYSTEM_PATH)), None)


def install_command(packages: Sequence[str]) -> list[str] | None:
    name = manager()
    # A line for each package would push the cause of a failure out of sight.
    quietly = ["sh", "-c", 'exec "$@" >/dev/null', "sh"]
    return [*quietly, "sudo", name, *_MANAGERS[name][0].split(), *packages] if name else None


def command_for_node() -> list[str] | None:
    """Node.js needs libatomic, which small images lack."""
    found = find_libraries("libatomic.so.1")
    if found or not own_system.is_in_use() or not (name := manager()):
        return None
    return install_command([_MANAGERS[name][1]])


def advice() -> str:
    """Tells a model what it can install here."""
    tools = "Install tools with `mise use -g NAME`, and libraries with the project's own tools."
    if own_system.can_be_changed() and (name := manager()):
        return f"{tools} `sudo {name} install` adds system packages, which are kept."
    return (
        f"{tools} There is no sudo. For system packages, ask the user to list them under "
        "`packages` in kimchi_workspace.yaml, which applies to a new workspace."
    )
