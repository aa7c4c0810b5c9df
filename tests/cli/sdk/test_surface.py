"""The SDK's surface: what it loads, what it refuses, and that its two faces match."""

import inspect
import subprocess
import sys

import pytest

import onggi
from onggi.sdk import asynchronous


@pytest.mark.parametrize("entry", ["onggi", "onggi.main", "onggi.connection.tunnel"])
def test_no_entry_point_loads_the_sdk(entry):
    program = f"import sys, {entry}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"onggi.sdk", "httpx", "pydantic"}.isdisjoint(loaded)


def test_every_public_name_loads():
    assert [getattr(onggi, name).__name__ for name in onggi.__all__] == onggi.__all__
    assert not hasattr(onggi, "Clinet")


@pytest.mark.parametrize("name", ["Client", "Files", "Process", "Runs", "Sandbox", "Snapshots"])
def test_the_async_face_has_every_call(name):
    def calls(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {key: inspect.signature(each) for key, each in found if key[0] != "_"}

    assert calls(getattr(asynchronous, f"Async{name}")) == calls(getattr(asynchronous, name))


@pytest.mark.parametrize(
    ("endpoint", "said"), [("http://onggi.test", "in the clear"), (None, "endpoint")]
)
def test_a_key_goes_only_where_it_is_safe_and_meant(endpoint, said):
    with pytest.raises(onggi.UsageError, match=said):
        onggi.Client(endpoint, "key")
