import importlib
import pkgutil

import pytest

import onggi
from onggi.ui import reporter
from onggi.ui.stderr_reporter import StderrReporter


@pytest.fixture(scope="session", autouse=True)
def every_module_loaded():
    """A module that a lazy import first loaded during a test would keep that test's mocks."""
    for module in pkgutil.walk_packages(onggi.__path__, "onggi."):
        importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def reporting_as_the_cli_does(monkeypatch):
    monkeypatch.setattr(reporter, "_default", StderrReporter())


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.delenv("ONGGI_ENDPOINT", raising=False)
    monkeypatch.delenv("ONGGI_API_KEY", raising=False)
    return tmp_path
