"""Makes a workspace so that no failure or interrupt leaves an unused one behind."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import ApiError, OnggiError
from onggi.ui.reporter import note, warn


@contextlib.contextmanager
def created(
    client: Client,
    name: str,
    *,
    keeper: Callable[[str], None] | None = None,
    meanwhile: Callable[[], None] = lambda: None,
    workspace_id: str | None = None,
    **options: Any,
) -> Iterator[Workspace]:
    """A ready workspace, which is destroyed if the body raises before anything has run in it.

    A `keeper` is told its id first, and an interrupt then leaves it to be finished later.
    `meanwhile` is called while it starts.
    """
    # The id is ours before the request leaves, so that an interrupt at any point can clean up.
    workspace_id = workspace_id or str(uuid.uuid4())
    client.whoami()  # with no server or no valid key, there will be nothing to clean up
    if keeper:
        keeper(workspace_id)
    try:
        workspace = client.create(name, workspace_id=workspace_id, **options)
        where = " in a sandbox on this machine" if client.embedded else ""
        note(f"Starting workspace {workspace.name}{where}…")
        meanwhile()
        yield client.wake(workspace_id, note)
    except BaseException as error:
        if not (keeper and isinstance(error, KeyboardInterrupt)):
            with cancellation.within(None):
                discard(client, workspace_id)
        raise


def discard(client: Client, workspace_id: str) -> None:
    try:
        client.delete(workspace_id, only_unused=True, wait=False)
    except OnggiError as error:
        if not (isinstance(error, ApiError) and error.status == 404):
            warn(f"{error}; `onggi delete {workspace_id}` removes the workspace")
