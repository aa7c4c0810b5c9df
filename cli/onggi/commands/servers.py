"""`onggi servers`: the saved logins."""

import os
from typing import Annotated

import typer

from onggi.commands.options import Json
from onggi.errors import UsageError
from onggi.ui import output
from onggi.ui.reporter import note, warn

app = typer.Typer(help="List the saved servers, switch between them, or forget one.")
Name = Annotated[str, typer.Argument(help="Its name or its address.")]


@app.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: Json = False) -> None:
    from onggi.state import servers

    if context.invoked_subcommand:
        return
    saved = servers.load()
    current = servers.configured_url(saved)
    urls = {servers.EMBEDDED: None} | {name: each.url for name, each in saved.servers.items()}
    if as_json:
        output.print_json(
            [{"name": name, "url": url, "current": url == current} for name, url in urls.items()]
        )
    else:
        rows = (("*" * (url == current), name, url or "this machine") for name, url in urls.items())
        output.print_table(("", "NAME", "ADDRESS"), rows)


@app.command()
def use(name: Name) -> None:
    """Switch to a saved server, or to `embedded`."""
    from onggi.state import servers

    servers.save(server := servers.saved_server(name))
    note(f"Workspaces now run on {server.url if server else 'this machine'}.")
    warn_if_overridden()


@app.command()
def forget(name: Name) -> None:
    """Remove a saved server and its key from this machine. Its workspaces go on."""
    from onggi.connection.box.client import BoxClient
    from onggi.state import servers

    if not (server := servers.saved_server(name)):
        raise UsageError("`embedded` is not a saved login; `onggi down` stops it")
    saved = servers.load()
    saved.servers = {name: each for name, each in saved.servers.items() if each != server}
    if was_current := saved.current == server.url:
        saved.current = None
    saved.write()
    if servers.is_box(server.url):
        BoxClient(server.url).close()
    note(f"Forgot {server.url}.{' Workspaces now run on this machine.' * was_current}")


def warn_if_overridden() -> None:
    if os.environ.get("ONGGI_ENDPOINT"):
        warn("ONGGI_ENDPOINT is set, and comes before this login; unset it")
