"""A test here runs on each runtime, unless it is marked `one_runtime`."""

import contextlib

import pytest

from tests.support.laptop import embedded_laptop
from tests.support.runtimes import network_fixture, runtime_fixture  # noqa: F401


@pytest.fixture(scope="module")
def laptop(runtime, request, tmp_path_factory):
    home = tmp_path_factory.mktemp("laptop")
    if runtime == "local":
        laptop = embedded_laptop(home, request.getfixturevalue("local_network"))
    else:
        laptop = request.getfixturevalue("release").laptop(home)
    with contextlib.closing(laptop):
        yield laptop
