import pytest
from sqlalchemy import text

from onggi_controller.settings import Settings
from tests.controller.replicas import ON_POSTGRES, Replicas
from tests.support.api import StockClient
from tests.support.controllers import controller_url, new_key
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def client_for(laptop, network):
    """Makes protocol clients for new users. The module's tests run inside the test network."""
    url = controller_url(laptop)

    def make(user, *options):
        command = ("admin", "key", "create", user, *options)
        return StockClient(
            url, (laptop.json(*command) if options else new_key(laptop, user))["key"]
        )

    with network.entered():
        yield make


@pytest.fixture(scope="module")
def owner(client_for):
    return client_for("owner")


@pytest.fixture(scope="module")
def workspace(owner):
    workspace = owner.create()
    owner.start_session(workspace, "first").raise_for_status()
    return workspace


@pytest.fixture(scope="module")
def postgres(network):
    server = Postgres(network, network.next_address())
    with network.entered():
        yield server
    server.close()


@pytest.fixture(params=["sqlite", ON_POSTGRES])
def store(request, tmp_path):
    shared = request.param == "postgres"
    settings = Settings(database_url=request.getfixturevalue("postgres").url if shared else None)
    replicas = Replicas(tmp_path, settings)
    yield replicas
    if shared:
        replicas.do(lambda db: db.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public")))
    for each in replicas.stores:
        each.close()
