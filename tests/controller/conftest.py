import pytest

from tests.support.api import StockClient
from tests.support.controllers import controller_url, new_key


@pytest.fixture(scope="module")
def client_for(laptop, network):
    """Makes protocol clients for new users. The module's tests run inside the test network."""
    url = controller_url(laptop)
    with network.entered():
        yield lambda *user: StockClient(url, new_key(laptop, *user)["key"])


@pytest.fixture(scope="module")
def owner(client_for):
    return client_for("owner")


@pytest.fixture(scope="module")
def workspace(owner):
    workspace = owner.create()
    owner.start_session(workspace, "first").raise_for_status()
    return workspace
