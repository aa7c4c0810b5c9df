import gc
import os
import signal

import hypothesis
import pytest
from xdist.scheduler import LoadFileScheduling

from tests.support.cluster.clusters import NAMED_KUBECONFIG
from tests.support.laptop import Laptop, embedded_laptop
from tests.support.network import Network

pytest_plugins = ["tests.support.cluster.fixtures", "tests.support.time_limits"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A shell that starts us in the background ignores SIGINT, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Without credentials, boto3 would ask the cloud's metadata address for some.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

LONGEST_FILES = ("test_installation.py", "test_embedded.py", "test_upgrades.py")
END_TO_END_FOLDERS = ("behaviour", "faults", "local", "releases")


def pytest_addoption(parser):
    parser.addoption(
        "--deselect-quick",
        metavar="FOLDER",
        action="append",
        help="Leave out this folder's tests that need neither a sandbox nor a cluster.",
    )
    parser.addoption(
        "--all-runtimes",
        action="store_true",
        help="Run the tests that are marked one_runtime in a pod too.",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        _mark(item)
    yield

    def deselect(unwanted):
        config.hook.pytest_deselected(items=list(filter(unwanted, items)))
        items[:] = [item for item in items if not unwanted(item)]

    if NAMED_KUBECONFIG:
        deselect(_needs_our_node)
    if not config.option.all_runtimes:
        deselect(_repeats_in_a_pod)
    if "real_agents" not in config.option.markexpr:
        deselect(lambda item: item.get_closest_marker("real_agents"))
    if folders := [config.rootpath / each for each in config.option.deselect_quick or ()]:
        deselect(lambda item: any(map(item.path.is_relative_to, folders)) and _quick(item))
    _order_files(items)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from scanning every library that the tests load."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


class _FileScheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        # Each process that ran some of these would make a server and two workspaces for them.
        together = "tests/conformance/"
        return together if nodeid.startswith(together) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _FileScheduling(config, log) if config.option.dist == "loadfile" else None


def _quick(item):
    return not (item.get_closest_marker("sandbox") or item.get_closest_marker("kubernetes"))


def _mark(item):
    if "cluster" in item.fixturenames:
        item.add_marker(pytest.mark.kubernetes)
    in_cluster = item.get_closest_marker("kubernetes")
    if not NAMED_KUBECONFIG if in_cluster else "network" in item.fixturenames:
        item.add_marker(pytest.mark.sandbox)


def _repeats_in_a_pod(item):
    return item.get_closest_marker("one_runtime") and item.get_closest_marker("kubernetes")


def _needs_our_node(item):
    return item.get_closest_marker("kubernetes") and "network" in item.fixturenames


def _order_files(items):
    """Runs long files first, and the cluster's late enough for its images to have been built.

    Short files come last, so that the processes end together.
    """

    def files(marker):
        return {item.path for item in items if item.get_closest_marker(marker)}

    in_cluster, sandboxed = files("kubernetes"), files("sandbox")

    def rank(item):
        folder = item.path.parent.name
        if item.path in in_cluster or folder == "conformance":
            return 3 if folder == "behaviour" and item.path.name != "test_systems.py" else 2
        if item.path.name in LONGEST_FILES:
            return 0
        if item.path in sandboxed:
            return 1 if folder in END_TO_END_FOLDERS else 4
        return 5

    items.sort(key=rank)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test is a failure in CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def local_network(tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("network"))
    yield network
    network.close()


@pytest.fixture(scope="session")
def network(local_network):
    return local_network


@pytest.fixture(scope="module")
def laptop(network, tmp_path_factory):
    """A user with an embedded controller that the module's tests share."""
    laptop = embedded_laptop(tmp_path_factory.mktemp("laptop"), network)
    yield laptop
    laptop.close()


@pytest.fixture
def new_laptop(network, tmp_path_factory):
    """Makes users whose controller a test may configure, kill or stop."""
    made = []

    def make(**settings):
        made.append(Laptop(tmp_path_factory.mktemp("laptop"), network, settings))
        return made[-1]

    yield make
    for laptop in made:
        laptop.close()
