"""Runs a command or a shell in a workspace, on this process's own streams.

It does not import typer, so that `main.py` can run a plain `exec` without loading the parser.
"""

import os
import signal
import subprocess
import sys

from onggi.api.client import Client
from onggi.connection.ssh import Ssh, exec_script, quote
from onggi.errors import UnreachableError
from onggi.sdk.processes import Process
from onggi.ui.reporter import note
from onggi.workspaces import lookup, startup


def run_command(ref: str, command: list[str]) -> int:
    return run_script(ref, exec_script(command), tty=False, after_startup=True)


def run_script(ref: str | None, script: str, *, tty: bool, after_startup: bool = False) -> int:
    """Gives the exit status as a shell would report it."""
    client = Client()
    workspace = lookup.find(client, ref)
    # The listing tells us if there is nothing to wait for, which saves a request.
    pending = any(each.startup and each.startup_state != "done" for each in workspace.sessions)
    # The tunnel would wake it too, but would report a refusal or a failed start only as ssh's 255.
    if workspace.status != "ready" or workspace.role == "watcher":
        client.wake(workspace.id)
        if workspace.ended_processes:
            note(workspace.stop_notice())
    if after_startup and (pending or workspace.status != "ready"):
        startup.wait_or_warn(client, workspace)
    if workspace.directory:
        gone = "The project's directory is gone, so this runs in the home directory."
        script = (
            f"cd -- {quote(workspace.directory)} 2>/dev/null || echo {quote(gone)} >&2; {script}"
        )
    with Ssh(client.access(workspace.id)) as ssh:
        status = _on_terminal(ssh, script) if tty else _on_pipes(ssh, script)
    return status if status >= 0 else 128 - status


def _on_terminal(ssh: Ssh, script: str) -> int:
    with subprocess.Popen(ssh.script(script, tty=True), env=ssh.env) as process:
        try:
            return process.wait()
        finally:
            process.terminate()


def _on_pipes(ssh: Ssh, script: str) -> int:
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
