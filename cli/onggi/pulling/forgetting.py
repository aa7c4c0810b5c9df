"""Removes this machine's records of a workspace that was destroyed."""

from onggi import directories
from onggi.trees import folders


def forget(workspace_id: str) -> None:
    """Not for one in the trash, which is pulled as before once it is restored."""
    folders.forget_workspace(workspace_id)
    directories.forget(workspace_id)
