"""Offers to install our profile where AppArmor blocks user namespaces, as on Ubuntu 24.04."""

import subprocess

from onggi.connection.embedded import controller_command
from onggi.errors import OnggiError
from onggi.ui.reporter import confirm, interactive, note
from onggi_common.system import user_namespaces


def offer_apparmor(yes: bool) -> None:
    """Says nothing unless the profile is needed.

    If the user declines it, the controller later explains why no sandbox can start.
    """
    if not user_namespaces.restricted() or user_namespaces.profile_installed():
        return
    note(
        "AppArmor blocks the user namespaces that sandboxes are made of. To allow them, Onggi can\n"
        "install two files with sudo:\n"
        f"  {user_namespaces.UNSHARE}  a copy of `unshare`, which any user here can run\n"
        f"  {user_namespaces.PROFILE}  a profile that lets that copy make user namespaces"
    )
    if not yes and not interactive():
        note("To install them, run `onggi doctor --yes`.")
        return
    if not confirm("Install them?", yes=yes):
        return
    # Its output goes to stderr, since stdout may be JSON.
    if subprocess.run(controller_command("install-apparmor"), stdout=2).returncode:
        raise OnggiError("Sandboxes cannot start on this machine without the AppArmor profile.")
