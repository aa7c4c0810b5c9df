import contextlib
import os
from unittest import mock

import pytest

from tests.faults.rig import Rig
from tests.faults.sites import ClusterSite, LocalSite
from tests.support.runtimes import runtime_fixture  # noqa: F401


@pytest.fixture(scope="module")
def site(runtime, request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    if runtime == "local":
        site = LocalSite(directory)
    else:
        site = ClusterSite(directory, request.getfixturevalue("cluster"))
    with contextlib.closing(site):
        yield site


@pytest.fixture(scope="module")
def network(site):
    return site.network


@pytest.fixture(scope="module")
def rig(site, network, runtime, tmp_path_factory):
    """While it lasts, the tests' threads and the SDK's programs are in its network."""
    directory = tmp_path_factory.mktemp(f"faults-{runtime}")
    with (
        network.entered(),
        mock.patch.dict(os.environ, ONGGI_HOME=str(directory / "user")),
        contextlib.closing(Rig(site, directory)) as rig,
    ):
        yield rig
