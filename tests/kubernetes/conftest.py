import contextlib

import pytest


@pytest.fixture(scope="session")
def network(cluster):
    """Our own node's network. Tests that ask for it are left out on any other cluster."""
    return cluster.network


@pytest.fixture(scope="module")
def laptop(release, tmp_path_factory):
    """A new user of the shared release."""
    with contextlib.closing(release.laptop(tmp_path_factory.mktemp("laptop"))) as laptop:
        yield laptop
