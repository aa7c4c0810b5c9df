"""Onggi on conda's Python, which brings its own libraries and lacks some of Linux's newer calls."""

import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import installing
from tests.support.laptop import embedded_laptop
from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository

PYTHON = Path(sys.prefix, "python/bin/python")  # scripts/test installs it
HOST = "api.conda.test"
VERSIONS = "import ssl, sys; print(sys.version, ssl.OPENSSL_VERSION)"


@pytest.fixture
def laptop(network, tmp_path):
    """Its `onggi` runs on that Python, with the tests' own packages."""
    venv = tmp_path / "venv"
    installing.run(PYTHON, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "tests.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    laptop = embedded_laptop(tmp_path / "home", network)
    laptop.program = venv / "bin/onggi"
    laptop.program.write_text(f"#!{venv}/bin/python\nfrom onggi.main import main\nmain()\n")
    laptop.program.chmod(0o755)
    yield laptop
    laptop.close()


def test_a_sandbox_runs_on_it_uses_a_secret_and_comes_home(laptop, network):
    template = f"egressPolicy: {{allowed: [{HOST}]}}"
    project = make_repository(laptop.home / "project", {"kimchi_workspace.yaml": template})
    workspace = laptop.teleport(project)["workspace"]
    inside = laptop.sh(workspace, f"/opt/onggi/bin/python -c '{VERSIONS}'")
    assert inside == subprocess.check_output([PYTHON, "-c", VERSIONS], text=True)

    laptop.run(
        "secret", "set", "TOKEN", "--host", HOST, "--workspace", workspace, input="real-value"
    )
    with HttpsMock(network, HOST, laptop.home, trusted=True) as api:
        laptop.sh(workspace, f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url} > answer')
    assert [each.headers["Authorization"] for each in api.requests] == ["Bearer real-value"]

    laptop.run("pull", workspace, cwd=project)
    assert (project / "answer").read_text() == f"hello from {HOST}\n"
