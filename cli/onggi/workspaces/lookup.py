"""Finds the workspace that a user means: one that they name, or the last one of a directory."""

from pathlib import Path
from typing import NoReturn

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.errors import ApiError, UsageError
from onggi.text import listing


def find(client: Client, reference: str | None = None) -> Workspace:
    """`reference` is an id, a name or the start of an id. None means this directory's last."""
    if reference is None:
        return last_workspace(client, Path.cwd()) or _refuse_directory(client, Path.cwd())
    try:
        return client.find(reference)
    except ApiError as error:
        from onggi.workspaces.trash import Trash

        if error.status == 404 and (advice := Trash(client).advice_on(reference)):
            raise ApiError(404, advice) from None
        raise


def last_workspace(client: Client, directory: Path) -> Workspace | None:
    """Gives the newest workspace of this directory that has not been deleted."""
    for workspace_id in recall(client, directory):
        try:
            return client.get(workspace_id)
        except ApiError as error:
            if error.status != 404:
                raise
            from onggi.workspaces.trash import Trash

            Trash(client).note_deletion(workspace_id)
    return None


def remember(client: Client, directory: Path, workspace_id: str) -> None:
    """Makes it the workspace that commands in this directory mean."""
    from onggi.state import directories, places
    from onggi.state.failures import reported
    from onggi.transfer import moves

    with reported():
        moves.follow(directory)
        places.remember(directory)
    directories.remember(client.transport.address, directory, workspace_id)


def directory_of(client: Client, workspace_id: str) -> Path | None:
    """Gives the directory on this machine that was last teleported to the workspace."""
    from onggi.state import directories

    return directories.origin(client.transport.address, workspace_id)


def remote_directory(workspace: Workspace, root: Path) -> str | None:
    """Gives the place in the workspace where the tree at `root` went before."""
    from onggi.state.failures import reported
    from onggi.transfer.baseline.record import Baseline

    with reported():
        known = Baseline.all_at(root, workspace.id)
    return known[0].directory if known else None


def came_from(workspace: Workspace, directory: Path) -> bool:
    """Tells whether the directory lies in a tree that the workspace has a copy of."""
    from onggi.state.failures import reported
    from onggi.transfer import moves

    with reported():
        return bool(moves.baseline_around(directory.resolve(), workspace.id))


def has_tree(workspace_id: str) -> bool:
    """Tells whether this machine has exchanged any tree with the workspace."""
    from onggi.transfer.baseline.record import Baseline

    return bool(Baseline.all_of(workspace_id))


def recall(client: Client, directory: Path) -> list[str]:
    # A command that names its workspace needs no record, so it does not wait for these imports.
    from onggi.state import directories
    from onggi.state.failures import reported
    from onggi.transfer import moves

    with reported():
        moves.follow(directory)
    return directories.recall_all(client.transport.address, directory)


def _refuse_directory(client: Client, directory: Path) -> NoReturn:
    from onggi.git.queries import repository_root
    from onggi.transfer.baseline.record import Baseline
    from onggi.workspaces.trash import Trash

    advice = Trash(client).advice_after(recall(client, directory))
    # A fork, or a workspace that `run --rm` kept, has the tree but is never the directory's
    # default.
    trees = Baseline.all_at(repository_root(directory) or directory)
    if ids := {each.workspace_id for each in trees}:
        listed = client.workspaces(quick=True)
        if others := [f"{each.id[:8]}  {each.name}" for each in listed if each.id in ids]:
            advice = f"{advice or '.'}\nThese have its tree, and may hold work:\n{listing(others)}"
    raise UsageError(
        "this directory has no workspace; run `onggi teleport`, "
        f"or name one from `onggi remote-sessions`{advice}"
    )
