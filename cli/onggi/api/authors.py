"""Tells a workspace that has had no tree from the user what git calls them."""

from pathlib import Path
from typing import TYPE_CHECKING

from onggi.errors import OnggiError
from onggi.git import queries
from onggi.ui.reporter import warn

if TYPE_CHECKING:
    from onggi.api.client import Client


def introduce(client: "Client", workspace_id: str) -> None:
    """A failure must not shut the user out, as they may have come to clear a full disk."""
    try:
        if any(author := queries.author(Path())):
            client.set_git_author(workspace_id, *author)
    except OnggiError as error:
        warn(f"your commits there may not carry your name: {error}")
