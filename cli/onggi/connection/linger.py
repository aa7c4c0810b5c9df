"""Keeps this machine's controller and its sandboxes running after the user's last logout.

systemd ends a session's processes at logout (KillUserProcesses). It also ends the user's own
scopes, which hold the sandboxes, once the user has no session, unless lingering is on for that
user. So this turns lingering on, and starts the controller in a scope of its own.
"""

import os
import pwd
import subprocess
from pathlib import Path
from typing import NamedTuple

from onggi.ui.reporter import note, warn

SYSTEMD = Path("/run/systemd/system")


class LogoutProtection(NamedTuple):
    # A command that is prefixed with this runs outside the login session.
    launcher: list[str]
    status: str
    detail: str

    def as_check(self) -> dict[str, str]:
        return {"name": "logout", "status": self.status, "detail": self.detail}


def arrange() -> LogoutProtection:
    if not SYSTEMD.exists():
        return LogoutProtection([], "ok", "workspaces go on: nothing ends them at logout")
    is_root = os.geteuid() == 0
    if not (is_root or _lingers(user := _user())):
        _output("loginctl", "--no-ask-password", "enable-linger", user)
        if not _lingers(user):
            # The controller stays in the login session. Where logind does not kill it, it keeps
            # that session open, and the sandboxes with it.
            return _at_risk(f"run `sudo loginctl enable-linger {user}`")
        note(f"Turned on systemd's lingering for {user}, so workspaces outlast a logout.")
    launcher = ["systemd-run", "--system" if is_root else "--user", "--scope", "--quiet"]
    launcher += ["--collect", "--description=Onggi controller"]
    if _output(*launcher, "true") is None:
        return _at_risk("install dbus-user-session and libpam-systemd, and give sshd `UsePAM yes`")
    return LogoutProtection(
        launcher, "ok", "workspaces go on: they have systemd scopes of their own"
    )


def arrange_or_warn() -> list[str]:
    """Gives the launcher prefix, and warns if a logout may end the workspaces."""
    launcher, status, detail = arrange()
    if status != "ok":
        warn(detail)
    return launcher


def manager_variables() -> dict[str, str]:
    """Tells systemd-run where the user's manager is, since `su` and cron do not."""
    folder = f"/run/user/{os.geteuid()}"
    return {"XDG_RUNTIME_DIR": folder} if os.path.isdir(folder) else {}


def _at_risk(fix: str) -> LogoutProtection:
    return LogoutProtection(
        [], "warning", f"logging out of {os.uname().nodename} may end workspaces: {fix}"
    )


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _lingers(user: str) -> bool:
    return _output("loginctl", "show-user", user, "--property=Linger") == "Linger=yes"


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=os.environ | manager_variables(),
            timeout=30,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
