import pytest

from tests.worker.keeper_harness import Sandbox


@pytest.fixture(scope="module")
def sandbox(network, tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"), network)
    yield sandbox
    sandbox.close()
