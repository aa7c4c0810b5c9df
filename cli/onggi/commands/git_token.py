"""`onggi git-token`."""

from typing import Annotated

import typer

from onggi.errors import OnggiError
from onggi.ui.reporter import note

app = typer.Typer(help="Whether teleport forwards a host's git token.", no_args_is_help=True)


@app.command()
def forget(host: Annotated[str, typer.Argument(help="Such as github.com.")]) -> None:
    """Take back your answers about a host, so that teleport asks again."""
    from onggi.api.client import Client
    from onggi.credentials import git_tokens

    client = Client()
    if not git_tokens.forget(client, host):
        raise OnggiError(f"no answer is remembered for {host} on {client.server_name}")
    note("Forgotten. Tokens already forwarded stay; `onggi secret list` shows them.")
