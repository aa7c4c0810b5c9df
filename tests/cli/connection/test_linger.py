"""Workspaces outlast a logout. Two scripts stand in for systemd, and the controller is real."""

import os
import sys

import pytest

from onggi.connection import embedded, linger


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    """An ordinary user's view of it. It grants lingering while the file `permitted` exists."""
    scripts = {
        "loginctl": f"""case $* in
            *enable-linger*) [ -e {tmp_path}/permitted ] && : > {tmp_path}/lingers;;
            *) [ -e {tmp_path}/lingers ] && echo Linger=yes || echo Linger=no;;
            esac""",
        "systemd-run": f"""echo "$*" >> {tmp_path}/scopes
            while [ "${{1#--}}" != "$1" ]; do shift; done; exec "$@" """,
    }
    (tmp_path / "bin").mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(linger, "SYSTEMD", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    return tmp_path


@pytest.mark.parametrize("permitted", [True, False])
def test_the_embedded_controller_leaves_the_login_or_the_fix_is_named(systemd, capsys, permitted):
    if permitted:
        (systemd / "permitted").touch()
    embedded.ensure_running()
    assert embedded.go_down()
    said = capsys.readouterr().err
    if permitted:
        assert "Turned on systemd's lingering for 54321" in said
        scope = (systemd / "scopes").read_text().splitlines()[-1]
        assert scope.startswith("--user --scope")
        assert scope.endswith("-m onggi_controller serve")
    else:
        assert "may end workspaces: run `sudo loginctl enable-linger 54321`" in said
        assert not (systemd / "scopes").exists()


def test_doctor_checks_the_logout(systemd, monkeypatch):
    no_checks = [sys.executable, "-c", "print([])"]
    monkeypatch.setattr(embedded, "controller_command", lambda *_: no_checks)

    def verdict():
        return next(each for each in embedded.checks() if each["name"] == "logout")

    assert "enable-linger" in verdict()["detail"]
    (systemd / "permitted").touch()
    assert verdict()["status"] == "ok"
    (systemd / "bin/systemd-run").write_text("#!/bin/sh\nexit 1\n")
    assert (verdict()["status"], "dbus-user-session" in verdict()["detail"]) == ("warning", True)
