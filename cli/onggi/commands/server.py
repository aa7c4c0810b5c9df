"""`onggi login`, `serve`, `down` and `admin`."""

import os
import sys
from typing import Annotated, NoReturn

import typer

from onggi.output import note, warn

DEFAULT_PORT = 7420


def login(
    url: Annotated[
        str, typer.Argument(help="The server's address, or `embedded` for this machine's own.")
    ],
) -> None:
    """Use a server from now on. The key comes from ONGGI_API_KEY, a prompt or stdin."""
    from onggi import servers
    from onggi.client import Client

    if url == "embedded":
        servers.save(None)
        note("Workspaces now run on this machine.")
    else:
        server = servers.Server(servers.server_url(url), servers.environment_key() or _read_key())
        user = Client(server).whoami()
        servers.save(server)
        note(f"Logged in to {server.url} as {user['username']} ({user['organization']}).")
    if os.environ.get("ONGGI_ENDPOINT"):
        warn("ONGGI_ENDPOINT is set, and comes before this login; unset it")


def _read_key() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("API key", hide_input=True, err=True)).strip()
    return sys.stdin.readline().strip()


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="Beyond loopback, it needs TLS.")] = "127.0.0.1",
) -> None:
    """Run the controller in the foreground. Its workspaces go on when it stops."""
    _become_controller("serve", f"--host={host}", f"--port={port}")


def admin(context: typer.Context) -> None:
    """Manage the server on this machine: keys, quotas and templates."""
    _become_controller("admin", *context.args)


def down() -> None:
    """Hibernate the workspaces on this machine, and stop its controller."""
    from onggi import embedded
    from onggi.transport import Transport

    if embedded.is_down():
        note("No controller is running on this machine.")
        return
    # One that was killed has to start again, as its workspaces still run.
    embedded.ensure_running()
    Transport(None).request("POST", "/v1/controller:down", token=embedded.local_key(), timeout=None)
    embedded.wait_until_stopped()
    note("Stopped. The workspaces keep their files, and any use wakes them.")


def _become_controller(*arguments: str) -> NoReturn:
    from onggi import embedded

    embedded.require_linux()
    command = embedded.controller_command(*arguments)
    os.execv(command[0], command)
