"""On the box: keeps the controller and its sandboxes going after the last logout.

systemd ends a session's processes at logout (KillUserProcesses), and a user's own scopes, which
hold the sandboxes, once the user has no session and does not linger.
"""

import os
import pwd
import subprocess
from pathlib import Path
from typing import NamedTuple

SYSTEMD = Path("/run/systemd/system")


class Lasting(NamedTuple):
    # Put before a command, it takes the command out of the ssh session.
    launcher: list[str]
    status: str
    detail: str


def arrange() -> Lasting:
    if not SYSTEMD.exists():
        return Lasting([], "ok", "sessions go on: nothing ends them at logout")
    user = pwd.getpwuid(os.geteuid()).pw_name
    is_root = os.geteuid() == 0
    if not (is_root or _lingers(user)):
        _output("loginctl", "--no-ask-password", "enable-linger", user)
        if not _lingers(user):
            # Left in the session, the controller at least keeps it open where nothing kills it.
            fix = f"run `sudo loginctl enable-linger {user}` on the box"
            return Lasting([], "warning", f"systemd may end your sessions at logout: {fix}")
    launcher = ["systemd-run", "--system" if is_root else "--user", "--scope", "--quiet"]
    launcher += ["--collect", "--description=Onggi controller"]
    if _output(*launcher, "true") is None:
        fix = "install dbus-user-session and libpam-systemd on the box, and set `UsePAM yes`"
        return Lasting([], "warning", f"sessions cannot leave the ssh login and may end: {fix}")
    return Lasting(launcher, "ok", "sessions go on: they have systemd scopes of their own")


def _lingers(user: str) -> bool:
    return _output("loginctl", "show-user", user, "--property=Linger") == "Linger=yes"


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()
