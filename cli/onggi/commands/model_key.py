"""`onggi model-key`."""

from typing import Annotated

import typer

from onggi.errors import OnggiError
from onggi.ui.reporter import note

app = typer.Typer(help="Whether teleport forwards a model's key.", no_args_is_help=True)


@app.command()
def forget(host: Annotated[str, typer.Argument(help="Such as api.openai.com.")]) -> None:
    """Take back your answers about a host, so that teleport asks again."""
    from onggi.api.client import Client
    from onggi.credentials import model_keys

    client = Client()
    if not model_keys.forget(client, host):
        raise OnggiError(f"no answer is remembered for {host} on {client.server_name}")
    note("Forgotten. Keys already forwarded stay; `onggi secret list` shows them.")
