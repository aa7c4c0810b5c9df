"""Runs a template's `setup` commands, one after another, until one fails.

They run in a session of their own, where they can be watched. The SDK has no terminal to watch, and
promises the output in its error, so it runs the same script as a `captured_command`.
"""

import shlex
from collections.abc import Sequence

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import OnggiError
from onggi.ui.reporter import note

NAME = "setup"
_POLL_SECONDS = 0.25

# The commands are arguments, so none can change how another is read.
_SCRIPT = r"""
number=0
for step do
  number=$((number + 1))
  printf '\033[1m$ %s\033[0m\n' "$step"
  /bin/bash -e -o pipefail -c -- "$step" || {
    status=$?
    printf '\nSetup stopped: command %d of %d failed with status %d:\n' "$number" "$#" "$status"
    printf '%s\n' "$step"
    exit "$status"
  }
done
printf '\nSetup is done.\n'
"""
# The output goes through a file, as a server that setup leaves running would hold a pipe open.
_CAPTURE = 'log=$(mktemp); "$@" >"$log" 2>&1; s=$?; tail -c 65536 "$log"; rm "$log"; exit $s'


def setup_command(commands: Sequence[str]) -> list[str]:
    return ["/bin/sh", "-c", _SCRIPT, NAME, *commands]


def captured_command(commands: Sequence[str]) -> list[str]:
    """This prints the end of the commands' output, once they have ended."""
    return ["/bin/sh", "-c", _CAPTURE, "sh", *setup_command(commands)]


def start(
    client: Client,
    workspace: Workspace,
    cwd: str,
    beside: str = "",
    size: tuple[int, int] = (80, 24),
) -> None:
    """`beside` names the user's own session, which keeps its name even if that is `setup`."""
    commands: Sequence[str] = workspace.spec.get("setup", ())
    if not commands:
        return
    name = f"{NAME}-2" if beside == NAME else NAME
    client.start_session(workspace.id, name, cwd=cwd, command=setup_command(commands), size=size)
    note(f"Setup is running; `onggi attach {shlex.quote(workspace.name)} {name}` shows it.")


def wait(client: Client, workspace: Workspace) -> None:
    """Returns once the `setup` session, if there is one, has succeeded."""
    if not workspace.spec.get("setup"):
        return
    while (session := client.get(workspace.id).session(NAME)) and session.alive:
        cancellation.sleep(_POLL_SECONDS)
    if session and session.exit_code != 0:
        raise OnggiError(
            f"the template's setup failed with status {session.exit_code}; "
            f"`onggi attach {shlex.quote(workspace.name)} {NAME}` shows why"
        )
