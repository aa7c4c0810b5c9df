"""Installs the AppArmor profile that user namespaces need on systems such as Ubuntu 24.04.

The profile attaches to a root-owned copy of `unshare`, so the system's own stays restricted, and
the user cannot swap the program that it names.
"""

import importlib.resources
import os
import subprocess

from onggi_common.system.user_namespaces import PROFILE, UNSHARE
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.runtimes.local import host

# The copy comes last: it marks the profile as installed, which is true only once that has loaded.
_SCRIPT = 'umask 022 && cat > "$1" && "$2" --replace "$1" && install -D -m 755 "$3" "$4"'


def install() -> None:
    profile = importlib.resources.files(__package__).joinpath("onggi.apparmor").read_bytes()
    sudo = [] if os.geteuid() == 0 else [host.tool("sudo")]
    parser, unshare = host.tool("apparmor_parser"), host.tool("unshare")
    command = [*sudo, "/bin/sh", "-c", _SCRIPT, "sh", str(PROFILE), parser, unshare, str(UNSHARE)]
    if subprocess.run(command, input=profile).returncode:
        raise RuntimeFailedError(
            "The AppArmor profile was not installed. "
            "Run `onggi doctor` on a terminal, as a user who may use sudo."
        )
