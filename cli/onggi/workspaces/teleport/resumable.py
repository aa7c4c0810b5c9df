"""Lets the next ACP bridge finish a first teleport that was cut short.

Hermes ends a bridge after 15 seconds, and an install can take longer. If the workspace were then
deleted, as an interrupted teleport's is, every attempt would begin again and none would finish. So
the workspace stays, and an empty file here marks that its setup has yet to run.
"""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import OnggiError, UnreachableError
from onggi.workspaces import lifecycle, lookup, setup
from onggi_common.home.paths import state_directory


def marked_id(client: Client, root: Path) -> str:
    """Gives the id for a new workspace, which the next teleport from `root` will find."""
    client.whoami()  # With no server or no valid key, there must be no mark.
    _mark(workspace_id := str(uuid.uuid4())).touch()
    lookup.remember(client, root, workspace_id)
    return workspace_id


@contextlib.contextmanager
def discarding_if_broken(client: Client, workspace: Workspace) -> Iterator[None]:
    """Deletes an unfinished workspace that fails, so that the next bridge starts anew."""
    try:
        yield
    except UnreachableError:
        raise
    except OnggiError:
        if _mark(workspace.id).exists():
            _mark(workspace.id).unlink()
            lifecycle.discard(client, workspace.id)
        raise


def finish(client: Client, workspace: Workspace, setup_directory: str) -> None:
    """Runs the template's `setup` if it has yet to run, or waits for the one that is running."""
    if not (mark := _mark(workspace.id)).exists():
        return
    if not workspace.session(setup.NAME):
        setup.start(client, workspace, setup_directory)
    try:
        setup.wait(client, workspace)
    except UnreachableError:
        raise
    except OnggiError:
        mark.unlink()  # The failure is reported once, and the workspace stays to be looked at.
        raise
    mark.unlink()


def _mark(workspace_id: str) -> Path:
    (folder := state_directory() / "unfinished-v1").mkdir(mode=0o700, exist_ok=True)
    return folder / str(uuid.UUID(workspace_id))
