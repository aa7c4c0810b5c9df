"""Tells whether AppArmor restricts user namespaces, as on Ubuntu 24.04, and if we are exempt."""

from pathlib import Path

RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROFILE = Path("/etc/apparmor.d/onggi")
UNSHARE = Path("/usr/local/libexec/onggi/unshare")


def restricted() -> bool:
    try:
        return RESTRICTION.read_text().strip() == "1"
    except OSError:
        return False


def profile_installed() -> bool:
    return PROFILE.exists() and UNSHARE.exists()
