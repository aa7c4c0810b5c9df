"""Fixtures that run a folder's tests once on each runtime. Its conftest imports them."""

import pytest

RUNTIMES = [
    pytest.param("local", marks=pytest.mark.sandbox),
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
]


@pytest.fixture(name="runtime", scope="module", params=RUNTIMES)
def runtime_fixture(request):
    return request.param


@pytest.fixture(name="network", scope="module")
def network_fixture(runtime, request):
    if runtime == "local":
        return request.getfixturevalue("local_network")
    return request.getfixturevalue("cluster").network
