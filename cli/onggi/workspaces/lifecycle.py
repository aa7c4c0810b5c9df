"""Creates, renames, deletes, restores and hands over workspaces.

Each function makes the API call, and then keeps this machine's ssh hosts and records in step. So
front ends call these, and not the client's methods of the same names.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import TrashedWorkspace, Workspace
from onggi.errors import ApiError, OnggiError
from onggi.ui.reporter import note, warn
from onggi.workspaces import ssh_hosts
from onggi.workspaces.trash import Trash


@contextlib.contextmanager
def created(
    client: Client,
    name: str,
    *,
    workspace_id: str | None = None,
    keep_on_interrupt: bool = False,
    while_starting: Callable[[], None] = lambda: None,
    **options: Any,
) -> Iterator[Workspace]:
    """Gives a ready workspace, and destroys it if the block raises before anything has run in it.

    `options` are those of `Client.create`.
    """
    # We choose the id before the request leaves, so that an interrupt at any point can clean up.
    workspace_id = workspace_id or str(uuid.uuid4())
    client.whoami()  # With no server or no valid key, there is nothing to clean up.
    try:
        workspace = client.create(name, workspace_id=workspace_id, **options)
        ssh_hosts.update(client, workspace)
        where = " in a sandbox on this machine" if client.embedded else ""
        note(f"Starting workspace {workspace.name}{where}…")
        while_starting()
        yield client.wake(workspace_id, note)
    except BaseException as error:
        if not (keep_on_interrupt and isinstance(error, KeyboardInterrupt)):
            with cancellation.within(None):
                discard(client, workspace_id)
        raise


def rename(client: Client, workspace_id: str, name: str) -> None:
    ssh_hosts.update(client, client.change(workspace_id, name=name))


def delete(
    client: Client,
    workspace_id: str,
    *,
    purge: bool = False,
    only_unused: bool = False,
    disposable: bool = False,
    wait: bool = True,
) -> TrashedWorkspace | None:
    """Moves it to the trash, or gives None if it is gone for good. See `Client.delete`."""
    trashed = client.delete(
        workspace_id, purge=purge, only_unused=only_unused, disposable=disposable
    )
    ssh_hosts.remove(client, workspace_id)
    trash = Trash(client)
    if trashed:
        trash.note_deletion(workspace_id)
        trash.forget_purged()
    else:
        trash.forget(workspace_id)
        if wait:
            client.wait_until_gone(workspace_id)
    return trashed


def discard(client: Client, workspace_id: str) -> None:
    """Destroys a workspace unless anything has run in it. A failure is only a warning."""
    try:
        delete(client, workspace_id, only_unused=True, wait=False)
    except OnggiError as error:
        if not (isinstance(error, ApiError) and error.status == 404):
            warn(f"{error}; `onggi delete {workspace_id}` removes the workspace")


def restore(client: Client, workspace_id: str) -> Workspace:
    ssh_hosts.update(client, workspace := client.restore(workspace_id))
    return workspace


def hand_over(client: Client, workspace_id: str, user: str) -> None:
    client.transfer(workspace_id, user)
    ssh_hosts.remove(client, workspace_id)
