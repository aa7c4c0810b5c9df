"""Removes the empty workspace that a teleport leaves behind when it is killed outright.

A teleport keeps a mark locked while it makes and fills a workspace. The next teleport deletes the
workspace of each mark that nobody holds.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from onggi.api.client import Client
from onggi.errors import ApiError
from onggi.state.leftovers import abandoned, held
from onggi.workspaces import lifecycle
from onggi_common.home.files import flush
from onggi_common.home.paths import state_directory

_REFUSALS = (403, 404, 409)  # The workspace is another user's by now, or gone, or in use.


@contextlib.contextmanager
def marked_id(client: Client) -> Iterator[str]:
    """Gives the id for a workspace that is made and filled inside the block."""
    (marks := _marks(client)).mkdir(parents=True, exist_ok=True)
    with held(mark := marks / str(uuid.uuid4())):
        try:
            yield mark.name
        finally:
            _forget(mark)


def remove_workspaces(client: Client) -> None:
    """The server refuses to delete a workspace that anybody has used since."""
    for mark in abandoned(_marks(client).glob("????????-*")):
        try:
            lifecycle.delete(client, mark.name, only_unused=True, wait=False)
        except ApiError as error:
            if error.status not in _REFUSALS:
                continue  # The next teleport asks again.
        mark.unlink(missing_ok=True)


def keep_workspace(client: Client, workspace_id: str) -> None:
    """Call this when the user has chosen to fill the workspace after all."""
    _forget(_marks(client) / workspace_id)


def _forget(mark: Path) -> None:
    """The removal is flushed: a mark that a power cut brought back would cost a workspace."""
    with contextlib.suppress(FileNotFoundError):
        mark.unlink()
        flush(mark.parent)


def _marks(client: Client) -> Path:
    server = hashlib.sha256(client.address.encode()).hexdigest()[:16]
    return state_directory() / "unfinished/v1" / server
