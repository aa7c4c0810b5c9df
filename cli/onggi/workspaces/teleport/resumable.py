"""A first start that was cut short is carried on by the next bridge.

Hermes ends a bridge after 15 seconds, which an install can exceed. Were the workspace deleted, as
an interrupted teleport's is, every attempt would begin again and none would finish. So it stays,
with an empty file here that says that its setup is still owed.
"""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import OnggiError, UnreachableError
from onggi.workspaces import setup
from onggi.workspaces.creation import discard
from onggi.workspaces.teleport.delivery import Delivery
from onggi_common.home.paths import state_directory


def begin(client: Client, root: Path, workspace_id: str) -> None:
    _mark(workspace_id).touch()
    client.remember(root, workspace_id)


@contextlib.contextmanager
def carrying_on(client: Client, workspace: Workspace | None) -> Iterator[None]:
    """An unfinished workspace that turns out to be broken goes, so the next bridge starts anew."""
    try:
        yield
    except UnreachableError:
        raise
    except OnggiError:
        if workspace and _mark(workspace.id).exists():
            _mark(workspace.id).unlink()
            discard(client, workspace.id)
        raise


def finish(delivery: Delivery) -> None:
    """Runs the template's `setup` if that is owed, or waits for the one that is running."""
    if not (mark := _mark(delivery.workspace.id)).exists():
        return
    if not delivery.workspace.session(setup.NAME):
        replace(delivery, new=True).set_up(wait=False)
    try:
        setup.wait_for_setup(delivery.client, delivery.workspace)
    except UnreachableError:
        raise
    except OnggiError:
        mark.unlink()  # It is told once, and the workspace stays to be looked at.
        raise
    mark.unlink()


def _mark(workspace_id: str) -> Path:
    (folder := state_directory() / "unfinished-v1").mkdir(mode=0o700, exist_ok=True)
    return folder / str(uuid.UUID(workspace_id))
