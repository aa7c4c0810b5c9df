"""`exec` and `terminal`: one command, or a login shell, in a workspace's project directory."""

import sys
from typing import Annotated

import typer

from onggi.commands.options import OptionalRef, Ref
from onggi.commands.over_ssh import run_command, run_script


def exec_command(
    ref: Ref,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
) -> None:
    """Run one command in a workspace, and exit with its status."""
    raise typer.Exit(run_command(ref, command))


def terminal(ref: OptionalRef = None) -> None:
    """Open a shell in a workspace. It ends when you leave; `attach` is for lasting work."""
    raise typer.Exit(run_script(ref, 'exec "$SHELL" -l', tty=sys.stdin.isatty()))
