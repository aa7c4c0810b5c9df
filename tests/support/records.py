"""Pulls into any directory of the laptop of `tests.support.trees`, found as `onggi pull` does."""

from types import SimpleNamespace

from onggi.transfer.pull import first_baseline, operation
from onggi.workspaces.pull import tree_of
from onggi.workspaces.teleport import plan
from onggi.workspaces.teleport.request import Source
from onggi_common.home.paths import state_directory
from tests.support.trees import WORKSPACE

CLIENT = SimpleNamespace(transport=SimpleNamespace(address="https://onggi.test"))


def pull_here(ends):
    baseline = tree_of(WORKSPACE, ends.local)
    if baseline:
        first_baseline.catch_up(ends.ssh, baseline)
    baseline = baseline or first_baseline.adopt(ends.ssh, WORKSPACE, str(ends.remote), ends.local)
    return operation.pull(ends.ssh, baseline)


def teleport_here(ends):
    with plan.locked(Source(ends.local)):
        return ends.teleport()


def go(ends, script, name):
    """Runs the script beside the project, and goes on in the directory of that name."""
    ends.here(f"cd ..; {script}")
    ends.local = ends.home / name


def state_files():
    return [path for path in state_directory().rglob("*") if path.is_file()]


def holding(content):
    return [path for path in state_files() if content in path.read_bytes()]
