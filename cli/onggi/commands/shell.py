"""`exec` and `terminal`: one command, or a login shell, in a workspace's project directory."""

import sys
from typing import Annotated

import typer

from onggi.commands.options import OptionalRef, Ref


def exec_command(
    ref: Ref,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
) -> None:
    """Run one command in a workspace, and exit with its status."""
    from onggi.ssh import quote

    _run(ref, f"exec -- {' '.join(map(quote, command))}", tty=False)


def terminal(ref: OptionalRef = None) -> None:
    """Open a shell in a workspace. It ends when you leave; `attach` is for lasting work."""
    _run(ref, 'exec "$SHELL" -l', tty=sys.stdin.isatty())


def _run(ref: str | None, script: str, *, tty: bool) -> None:
    import os
    import signal
    import subprocess

    from onggi.client import Client
    from onggi.ssh import Ssh, quote

    client = Client()
    workspace = client.find(ref)
    client.wake(workspace.id)
    if workspace.directory:
        gone = "The project's directory is gone, so this runs in the home directory."
        script = (
            f"cd -- {quote(workspace.directory)} 2>/dev/null || echo {quote(gone)} >&2; {script}"
        )
    with (
        Ssh(client.access(workspace.id)) as ssh,
        # Output passes through here because ssh would carry on for ever after `| head`.
        subprocess.Popen(
            ssh.script(script, tty=tty), env=ssh.env, stdout=None if tty else subprocess.PIPE
        ) as process,
    ):
        try:
            while process.stdout and (data := os.read(process.stdout.fileno(), 1 << 20)):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            status = process.wait()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
            status = -signal.SIGPIPE
        finally:
            process.terminate()  # the workspace ends a command whose connection closes
    raise typer.Exit(status if status >= 0 else 128 - status)
