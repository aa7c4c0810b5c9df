"""Config and state follow XDG, or all go under ONGGI_HOME."""

import os
from pathlib import Path

# What a controller leaves in the state directory for the CLI beside it.
CONTROLLER_SOCKET = "controller.sock"
CONTROLLER_KEY = "controller.key"
CONTROLLER_LOCK = "controller.lock"
CONTROLLER_RECORD = "controller.json"  # there from its start until `onggi down`
# What `onggi env` leaves there: the port through which the stock client reaches the controller.
DOORWAY_RECORD = "doorway.json"
# How the loopback addresses of workspaces end there, so that NO_PROXY can name them all.
LOOPBACK_ENDING = ".254"

# The exit status of a controller that found another one on its state.
ALREADY_RUNNING = 3


def state_directory() -> Path:
    return _private_directory("XDG_STATE_HOME", ".local/state")


def config_directory() -> Path:
    return _private_directory("XDG_CONFIG_HOME", ".config")


def _private_directory(variable: str, default: str) -> Path:
    if home := os.environ.get("ONGGI_HOME"):
        path = Path(home).expanduser().absolute()
    elif os.path.isabs(base := os.environ.get(variable, "")):  # XDG says to ignore a relative one
        path = Path(base, "onggi")
    else:
        path = Path.home() / default / "onggi"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & 0o077:
        path.chmod(0o700)
    return path
