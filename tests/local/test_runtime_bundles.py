"""The copy of our code that sandboxes run."""

import os
import subprocess

import pytest

from onggi_controller.runtimes.local import interpreter
from onggi_controller.runtimes.local.bundles import CodeBundle
from tests.local.machine import Machine
from tests.support.waiting import eventually


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A file of our own code, which a test may upgrade."""
    package = tmp_path / "extra"
    package.mkdir(mode=0o700)
    (package / "__init__.py").write_text("print(1)")
    (package / "__init__.py").chmod(0o600)
    packages = [*interpreter.our_packages(), package]
    monkeypatch.setattr(interpreter, "our_packages", lambda: packages)
    return package / "__init__.py"


def test_a_bundle_is_readable_by_all_and_gets_its_bytecode(tmp_path, module):
    umask = os.umask(0o077)
    try:
        bundle = CodeBundle(tmp_path / "bundles")
    finally:
        os.umask(umask)
    eventually(lambda: list(bundle.path.glob("packages/extra/__pycache__/*.pyc")))
    bundle.close()
    closed = ["!", "-perm", "-o=r", "-o", "-type", "d", "!", "-perm", "-o=x"]
    assert subprocess.check_output(["find", bundle.path, *closed]) == b""


def test_an_upgrade_leaves_a_running_sandbox_its_code(network, tmp_path, module):
    machine = Machine(tmp_path, network)
    machine.start("old")
    machine.run(machine.runtime.close())
    (old,) = (tmp_path / "bundles").iterdir()

    module.write_text("print(2)")
    machine.start("new")
    assert [machine.python(each, "import extra") for each in ("old", "new")] == ["1\n", "2\n"]

    machine.run(machine.runtime.stop("old"))
    current = CodeBundle(tmp_path / "bundles")
    current.close()
    assert list((tmp_path / "bundles").iterdir()) == [current.path] != [old]
    machine.close()


def test_a_build_that_was_cut_short_is_done_again(tmp_path):
    (tmp_path / "bundles/draft/libexec/python").mkdir(parents=True)
    bundle = CodeBundle(tmp_path / "bundles")
    bundle.close()
    program = [bundle.path / "bin/python", "-c", "import onggi_worker.keeper; print('works')"]
    assert subprocess.check_output(program) == b"works\n"
