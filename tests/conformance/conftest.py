"""Each test runs after `onggi env` on the local runtime. Unless it is marked `one_runtime`, it also
runs against the chart with a wildcard domain. The tests of one process share a workspace, so each
has directories of its own.
"""

import contextlib

import pytest

from tests.conformance.client import Kimchi
from tests.conformance.seats import MODEL_HOST, DomainSeat, EmbeddedSeat, local_host
from tests.support.cluster import clusters
from tests.support.cluster.releases import NAME, Release
from tests.support.runtimes import network_fixture, runtime_fixture  # noqa: F401


@pytest.fixture(scope="session")
def embedded_seat(local_network, tmp_path_factory):
    with contextlib.closing(local_host(tmp_path_factory.mktemp("seat"), local_network)) as own:
        yield EmbeddedSeat(own)


@pytest.fixture(scope="session")
def cluster_seat(cluster, tmp_path_factory):
    directory = cluster.run / "with-domain"
    directory.mkdir(exist_ok=True)
    values = {"service": {"port": 443}}
    values["controller"] = {"env": [{"name": "ONGGI_MODEL_HOST", "value": MODEL_HOST}]}

    def install():
        release = Release(cluster, directory)
        return release.install(values | {"domain": release.domain}).namespace

    release = Release(
        cluster, directory, clusters.once(cluster.run, "release-with-domain", install)
    )
    release.values |= values
    with contextlib.closing(release.laptop(tmp_path_factory.mktemp("seat"))) as laptop:
        yield DomainSeat(laptop, release.get("service", NAME)["spec"]["clusterIP"])


@pytest.fixture(scope="module")
def seat(runtime, network, request):
    return request.getfixturevalue("embedded_seat" if runtime == "local" else "cluster_seat")


@pytest.fixture(scope="module")
def kimchi(seat):
    return Kimchi(seat)


@pytest.fixture(scope="module")
def worker(seat):
    return seat.worker
