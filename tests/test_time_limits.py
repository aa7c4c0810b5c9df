"""One test that hangs must not hang the run."""

import subprocess
import sys
from pathlib import Path

HANGING = """
import threading
import pytest

@pytest.fixture
def stuck():
    yield
    threading.Event().wait()

def test_fails_and_then_hangs(stuck):
    raise ValueError

def test_hangs_twice():
    try:
        threading.Event().wait()
    finally:
        threading.Event().wait()
"""


def test_a_clean_up_that_hangs_after_a_failure_is_ended(tmp_path):
    (tmp_path / "test_hanging.py").write_text(HANGING)
    plugins = ["--disable-plugin-autoload", "-p", "timeout", "-p", "tests.support.time_limits"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--timeout=5", "--tb=no", tmp_path],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert "2 failed, 1 error" in done.stdout, done.stdout + done.stderr
