"""Pulls into any directory of the laptop of `tests.support.trees`, found as `onggi pull` does."""

from onggi import departures
from onggi.pulling import adopting, merging
from onggi.pulling.fetching import tree_of
from onggi_common.home.paths import state_directory
from tests.support.trees import WORKSPACE

SERVER = "https://onggi.test"


def pull_here(ends):
    exchanged = tree_of(WORKSPACE, ends.local)
    if exchanged:
        adopting.catch_up(ends.ssh, exchanged)
    exchanged = exchanged or adopting.adopt(ends.ssh, WORKSPACE, str(ends.remote), ends.local)
    return merging.pull(ends.ssh, exchanged)


def teleport_here(ends):
    with departures.locked(ends.local, None):
        return ends.teleport()


def go(ends, script, name):
    """Runs the script beside the project, and goes on in the directory of that name."""
    ends.here(f"cd ..; {script}")
    ends.local = ends.home / name


def state_files():
    return [path for path in state_directory().rglob("*") if path.is_file()]


def holding(content):
    return [path for path in state_files() if content in path.read_bytes()]
