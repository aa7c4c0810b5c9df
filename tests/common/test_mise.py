"""Fetching mise, from a stand-in for npm. The real one is run by scripts/setup.sh."""

import subprocess
import sys

import pytest

from onggi_common import mise


def fetch(prefix):
    command = [sys.executable, "-I", mise.__file__, prefix]
    return subprocess.run(command, env={"PATH": str(prefix)}, capture_output=True, text=True)


def test_without_npm_it_says_what_to_install_unless_mise_is_there(tmp_path):
    done = fetch(tmp_path)
    assert done.returncode == 1
    assert "Cannot get mise" in done.stderr
    (tmp_path / "libexec/mise").touch()
    (tmp_path / "libexec/mise.version").write_text(mise.VERSION)
    assert fetch(tmp_path).returncode == 0


def test_another_package_than_the_pinned_one_is_refused(tmp_path, monkeypatch):
    (tmp_path / "npm").write_text("#!/bin/sh\necho other >mise.tgz\n")
    (tmp_path / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(mise.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(mise.sys, "platform", "linux")
    with pytest.raises(mise.FetchError, match="pinned checksum"):
        mise.fetch(tmp_path)
    assert list((tmp_path / "libexec").iterdir()) == []
