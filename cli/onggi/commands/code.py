"""`onggi code`."""

import typer

from onggi.commands.options import OptionalRef, Yes
from onggi.commands.ssh_config import include
from onggi.errors import OnggiError, UsageError
from onggi.ui.reporter import note
from onggi.workspaces import lookup


def code(ref: OptionalRef = None, yes: Yes = False) -> None:
    """Open a workspace's project in VS Code, through Remote-SSH."""
    import shutil
    import subprocess
    from urllib.parse import quote

    from onggi.api.client import Client
    from onggi.editors import environment
    from onggi.state import ssh_config, ssh_hosts
    from onggi.workspaces.ssh_hosts import add

    if not (program := shutil.which("code")):
        raise OnggiError(
            "VS Code's `code` command is not on PATH. Install VS Code and its Remote - SSH "
            "extension; on macOS, also run \"Shell Command: Install 'code' command in PATH\" in "
            "it. For another editor, `onggi ssh-config` lists the hosts"
        )
    client = Client()
    workspace = lookup.find(client, ref)
    note("Remote-SSH lets a sandbox run programs on this machine. Open only what you trust.")
    if not include(yes=yes):
        raise UsageError(f"VS Code needs the hosts in {ssh_config.path()}; pass --yes to add them")
    host = add(client, workspace)
    ssh_config.refuse_leaks(host.alias)
    # VS Code would give up on a slow wake, and hide the reason for a failed one.
    client.wake(workspace.id, note)
    client.host_key(workspace.id, present=True)
    with ssh_hosts.editing() as saved:
        saved.variables = environment.captured()
    note(f"Opening {workspace.name} as the host {host.alias}…")
    folder = f"vscode-remote://ssh-remote+{host.alias}{quote(workspace.directory)}"
    raise typer.Exit(subprocess.call([program, "--folder-uri", folder]))
