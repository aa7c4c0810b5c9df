import os

import pytest

from tests.support.repositories import make_repository


@pytest.fixture
def project(tmp_path, monkeypatch):
    environment = {"HOME": str(tmp_path), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in (environment | {"PIP_CONFIG_FILE": os.devnull}).items():
        monkeypatch.setenv(name, value)
    return make_repository(tmp_path / "project")


@pytest.fixture
def bare(project, monkeypatch):
    """The project of a user who has mirrors, and no package manager to be asked."""
    for module in ("python", "registries"):
        monkeypatch.setattr(f"onggi.templates.detect.{module}.ask", lambda *_: [])
    monkeypatch.setattr("onggi.templates.detect.installs.jvm.output_of", lambda *_: "")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "https://npm.test/")
    return project
