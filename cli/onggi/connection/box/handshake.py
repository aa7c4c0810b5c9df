"""The script that finds and runs Onggi on a box, and the parser of its answer.

The remote command is just `sh`, which every login shell can run, and the script comes on its stdin.
The shell's start-up files may print anything, so our own lines begin with `MARK`.
"""

import json
import shlex
from typing import Any, Literal

from onggi.connection import protocol
from onggi.errors import OnggiError, UnreachableError
from onggi.state.ssh_address import SshAddress

MARK = "@onggi-box@"
Action = Literal["start", "rejoin", "check", "work", "down"]

_PLACES = (
    '"$(command -v onggi)"',
    '"$HOME/.local/bin/onggi"',
    '"$HOME/bin/onggi"',
    "/usr/local/bin/onggi",
    "/usr/local/lib/onggi/bin/onggi",
    "/opt/onggi/bin/onggi",
    '"$HOME/onggi/.venv/bin/onggi"',
)
_INSTALL = (
    "  python3 -m venv ~/.venvs/onggi\n"
    "  ~/.venvs/onggi/bin/pip install git+ONGGI_GIT_URL    # or a wheel, or a checkout\n"
    "  mkdir -p ~/.local/bin && ln -sf ~/.venvs/onggi/bin/onggi ~/.local/bin/onggi\n"
    "  ~/.local/bin/onggi doctor"
)


def script(address: SshAddress, action: Action) -> str:
    places = shlex.quote(address.program) if address.program else " ".join(_PLACES)
    return (
        f"echo; echo {MARK}looking\n"
        f'for onggi in {places}; do if [ -f "$onggi" ] && [ -x "$onggi" ]; then\n'
        f'  exec "$onggi" serve --for-ssh={action} </dev/null 2>&1\n'
        "fi; done\n"
        f"echo {MARK}missing\n"
    )


def read_answer(address: SshAddress, action: Action, output: str) -> dict[str, Any]:
    _, began, said = output.partition(f"{MARK}looking")
    if not began:
        raise OnggiError(f"{address} did not run `sh`; the account needs an ordinary shell")
    _, _, answer = said.partition(MARK)
    if answer.strip() == "missing":
        where = "at that path" if address.program else "in the usual places"
        raise OnggiError(
            f"Onggi is not installed on {address.host}, {where}. Install it there:\n{_INSTALL}\n"
            "If it is elsewhere, add its path: ssh://user@host/path/to/onggi"
        )
    try:
        content = json.loads(answer.partition("\n")[0])
    except ValueError:
        content = None
    # `onggi down` must be able to stop a box of any version.
    if isinstance(content, dict) and action != "down":
        protocol.require_current(content.get("protocol"))
    match content:
        case {"error": str(message), "passing": passing}:
            raise (UnreachableError if passing else OnggiError)(f"on {address}: {message}")
        case {"version": str()}:
            return dict(content)
    last_lines = " ".join(said.strip().splitlines()[-3:])[-500:]
    raise OnggiError(f"Onggi failed on {address} ({last_lines}); run `onggi doctor` there")
