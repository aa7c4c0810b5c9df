"""A runtime is chosen by its name in the registry, and loaded only when it is used."""

import asyncio
import subprocess
import sys

import pytest

from onggi_controller.admin import app
from onggi_controller.errors import SetupError
from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.server import process
from onggi_controller.settings import Settings

UNKNOWN = "ONGGI_RUNTIME: it must be one of local, kubernetes"


def test_a_server_with_an_unknown_runtime_stops_before_it_makes_anything(tmp_path):
    with pytest.raises(SetupError, match=UNKNOWN):
        asyncio.run(process.serve(tmp_path, Settings(runtime="docker"), "127.0.0.1", 0))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["unknown list", "key list"])
def test_admin_refuses_an_unknown_runtime(tmp_path, monkeypatch, command):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.setenv("ONGGI_RUNTIME", "docker")
    with pytest.raises(SetupError, match=UNKNOWN):
        app(command.split(), standalone_mode=False)


def test_the_default_runtime_lists_the_volumes_in_the_state_directory(tmp_path):
    (tmp_path / "workspaces/a/home").mkdir(parents=True)
    assert asyncio.run(runtime_kind(Settings()).list_volumes(tmp_path)) == [Volume("a", "")]


def test_importing_the_server_loads_no_runtime():
    program = "import sys, onggi_controller.server.process; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "onggi_controller.runtimes.registry" in loaded
    assert not loaded & {f"onggi_controller.runtimes.{name}" for name in ("local", "kubernetes")}
