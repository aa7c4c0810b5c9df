"""`onggi forward`."""

from typing import Annotated

import typer

from onggi.commands.options import Ref
from onggi.ui.reporter import note
from onggi.workspaces import lookup

_PORTS = "PORT, or LOCAL:REMOTE. A LOCAL of 0 takes a free port."


def forward(
    ref: Ref, specs: Annotated[list[str], typer.Argument(metavar="PORT...", help=_PORTS)]
) -> None:
    """Reach a workspace's ports on this machine's loopback, until Ctrl+C."""
    from onggi.api.client import Client
    from onggi.editors import ports

    forwards = [ports.listen(*ports.parse(each)) for each in specs]
    client = Client()
    workspace = lookup.find(client, ref)
    client.wake(workspace.id, note)
    for each in forwards:
        print(f"http://localhost:{each.local} -> port {each.remote}", flush=True)
    note(f"Forwarding to {workspace.name}. Ctrl+C stops.")
    # A forgotten browser tab must not undo `onggi down`.
    polling_client = Client(stay_down=True)
    ports.serve(lambda: polling_client.access(workspace.id), forwards)
