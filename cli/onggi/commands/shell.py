"""`exec` and `terminal`: one command, or a login shell, in a workspace's project directory."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import OptionalRef, Ref
from onggi.ui.reporter import note
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.connection.ssh import Ssh


def exec_command(
    ref: Ref,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
) -> None:
    """Run one command in a workspace, and exit with its status."""
    from onggi.connection.ssh import exec_script

    _run(ref, exec_script(command), tty=False)


def terminal(ref: OptionalRef = None) -> None:
    """Open a shell in a workspace. It ends when you leave; `attach` is for lasting work."""
    _run(ref, 'exec "$SHELL" -l', tty=sys.stdin.isatty())


def _run(ref: str | None, script: str, *, tty: bool) -> None:
    from onggi.api.client import Client
    from onggi.connection.ssh import Ssh, quote

    client = Client()
    workspace = lookup.find(client, ref)
    # The tunnel would wake it too, but would report a refusal or a failed start only as ssh's 255.
    if workspace.status != "ready" or workspace.role == "watcher":
        client.wake(workspace.id)
        if workspace.ended_processes:
            note(workspace.stop_notice())
    if workspace.directory:
        gone = "The project's directory is gone, so this runs in the home directory."
        script = (
            f"cd -- {quote(workspace.directory)} 2>/dev/null || echo {quote(gone)} >&2; {script}"
        )
    with Ssh(client.access(workspace.id)) as ssh:
        status = _on_terminal(ssh, script) if tty else _on_pipes(ssh, script)
    raise typer.Exit(status if status >= 0 else 128 - status)


def _on_terminal(ssh: "Ssh", script: str) -> int:
    import subprocess

    with subprocess.Popen(ssh.script(script, tty=True), env=ssh.env) as process:
        try:
            return process.wait()
        finally:
            process.terminate()


def _on_pipes(ssh: "Ssh", script: str) -> int:
    import os
    import signal

    from onggi.errors import UnreachableError
    from onggi.sdk.processes import Process

    streams = {"stdout": sys.stdout, "stderr": sys.stderr}
    with Process(ssh, script, inherit_stdin=True) as process:
        try:
            for chunk in process:
                if stream := streams[chunk.stream]:
                    stream.buffer.write(chunk.data)
                    stream.buffer.flush()
            return process.wait()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Otherwise the flush at exit fails too.
            return -signal.SIGPIPE
        except UnreachableError as error:
            error.exit_code = 255  # This is ssh's own status for a lost connection.
            raise
