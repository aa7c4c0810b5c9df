import functools

import pytest

from tests.releases import installed


@pytest.fixture(scope="session")
def program_of(tmp_path_factory):
    """Gives the `onggi` of a release, which is installed only once."""
    return functools.cache(lambda name: installed.install(name, tmp_path_factory.mktemp("release")))
