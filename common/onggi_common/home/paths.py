"""The config and state directories. They follow XDG, unless ONGGI_HOME names one for both."""

import os
from pathlib import Path

# A controller creates these in the state directory, for the CLI on the same machine.
CONTROLLER_SOCKET = "controller.sock"
CONTROLLER_KEY = "controller.key"
CONTROLLER_LOCK = "controller.lock"
CONTROLLER_RECORD = "controller.json"  # It exists from the start until `onggi down`.
# `onggi env` records here the port through which the stock client reaches the controller.
LOCAL_PORT_RECORD = "doorway.json"
# Each workspace's loopback address for that client ends with this, so NO_PROXY can match them all.
LOOPBACK_ENDING = ".254"

# A controller exits with this status if another one is using its state directory.
ALREADY_RUNNING = 3


def state_directory() -> Path:
    return _private_directory("XDG_STATE_HOME", ".local/state")


def config_directory() -> Path:
    return _private_directory("XDG_CONFIG_HOME", ".config")


def _private_directory(variable: str, default: str) -> Path:
    if home := os.environ.get("ONGGI_HOME"):
        path = Path(home).expanduser().absolute()
    elif os.path.isabs(base := os.environ.get(variable, "")):  # XDG says to ignore a relative path.
        path = Path(base, "onggi")
    else:
        path = Path.home() / default / "onggi"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_mode & 0o077:
        path.chmod(0o700)
    return path
