"""Lets the next ACP bridge finish a first teleport that was cut short.

Hermes ends a bridge after 15 seconds, and an install can take longer. If the workspace were then
deleted, as an interrupted teleport's is, every attempt would begin again and none would finish. So
the workspace stays, and an empty file here marks that its start-up has yet to begin.
"""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import OnggiError, UnreachableError
from onggi.workspaces import lifecycle, lookup, startup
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
    """Begins the template's start-up if that has yet to be done, and waits for it."""
    if (mark := _mark(workspace.id)).exists():
        startup.start(client, workspace, setup_directory)
        mark.unlink()  # After a failure from here on, the workspace stays to be looked at.
        startup.wait(client, workspace)
    else:
        startup.complete(client, workspace)


def _mark(workspace_id: str) -> Path:
    (folder := state_directory() / "unfinished-v1").mkdir(mode=0o700, exist_ok=True)
    return folder / str(uuid.UUID(workspace_id))
