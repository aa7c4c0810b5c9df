import os

import hypothesis
import pytest

from tests.support.laptop import Laptop
from tests.support.network import Network

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "network" in item.fixturenames:
            item.add_marker(pytest.mark.sandbox)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test is a failure in CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("network"))
    yield network
    network.close()


@pytest.fixture(scope="module")
def laptop(network, tmp_path_factory):
    """A user with an embedded controller that the module's tests share."""
    # Mocks listen in 127.8.0.0/16, which the operator has to open.
    settings = {"ONGGI_EGRESS_INTERNAL": "127.8.0.0/16"}
    laptop = Laptop(tmp_path_factory.mktemp("laptop"), network, settings)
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
