"""Every test here runs once on each runtime, through the same `laptop` and `network`."""

import contextlib

import pytest

from tests.support.laptop import embedded_laptop

RUNTIMES = [
    pytest.param("local", marks=pytest.mark.sandbox),
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
]


@pytest.fixture(scope="module", params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def network(runtime, request):
    if runtime == "local":
        return request.getfixturevalue("local_network")
    return request.getfixturevalue("cluster").network


@pytest.fixture(scope="module")
def laptop(runtime, request, tmp_path_factory):
    home = tmp_path_factory.mktemp("laptop")
    if runtime == "local":
        laptop = embedded_laptop(home, request.getfixturevalue("local_network"))
    else:
        laptop = request.getfixturevalue("release").laptop(home)
    with contextlib.closing(laptop):
        yield laptop
