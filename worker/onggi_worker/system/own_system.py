"""Finds the workspace's own system. `onggi_worker.rootfs` makes one."""

import json
import os

from onggi_common.sandbox import OWN_SYSTEM, SYSTEM_SET_ASIDE, UNMOUNTED

# At the top of a whole system. It holds the variables that its image sets, as `env`.
RECORD = ".onggi-system.v1.json"
# The name that the system has in a snapshot, among the home's files.
PACKED_NAME = ".onggi-system"


def is_in_use() -> bool:
    return os.path.exists(f"{OWN_SYSTEM}/{RECORD}")


def can_be_changed() -> bool:
    """This also holds in a pod that still borrows its image's system."""
    return os.path.isdir(OWN_SYSTEM)


def to_keep() -> str | None:
    """Gives the folder that a snapshot must hold beside the home, if there is one."""
    folders = (OWN_SYSTEM, SYSTEM_SET_ASIDE)
    whole = (each for each in folders if os.path.exists(f"{each}/{RECORD}"))
    return next(map(os.path.realpath, whole), None)


def is_unmounted() -> bool:
    return os.path.exists(f"{SYSTEM_SET_ASIDE}/{UNMOUNTED}")


def is_set_aside() -> bool:
    return is_unmounted() or os.path.exists(f"{SYSTEM_SET_ASIDE}/{RECORD}")


def image_variables() -> object:
    try:
        with open(f"{OWN_SYSTEM}/{RECORD}", "rb") as file:
            return json.load(file)["env"]
    except (OSError, ValueError, LookupError, TypeError):
        return {}
