"""Reads runs, and notices when the server has deleted a run's workspace, as `--rm` asks."""

from onggi.api.client import Client
from onggi.api.runs import Runs
from onggi.workspaces.trash import Trash


def tracked_runs(client: Client) -> Runs:
    """With these calls, this machine's records of such a workspace go once it is purged."""
    return Runs(client.transport, on_removed=Trash(client).note_deletion_elsewhere)
