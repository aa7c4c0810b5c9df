"""Removes this machine's records of a workspace that was destroyed."""

from onggi.git.queries import reported
from onggi.state import directories, folders
from onggi_common.home.paths import state_directory


def forget(workspace_id: str) -> None:
    """Not for one in the trash, which is pulled as before once it is restored."""
    folders.forget_workspace(workspace_id)
    directories.forget(workspace_id)
    if (state_directory() / "pulls").exists():
        from onggi.transfer.pull import retention  # It is slow to load.

        with reported():
            retention.drop_contents(workspace_id)
