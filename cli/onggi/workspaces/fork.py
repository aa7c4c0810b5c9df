"""Makes a fork that this machine can pull from and teleport to, just like its original."""

import contextlib
import uuid
from collections.abc import Iterator

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import Snapshot, Workspace
from onggi.connection.ssh import Ssh
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.state import folders
from onggi.state.failures import reported
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull import fork_points
from onggi.ui.reporter import note, warn
from onggi.workspaces import lifecycle, snapshots, ssh_hosts

Source = Workspace | Snapshot


def find_source(client: Client, reference: str) -> Source:
    found: list[Source] = [*client.snapshots.matching(reference)]
    try:
        found.append(client.find(reference))
    except ApiError as error:
        if error.status != 404:
            raise
    if not found:
        raise ApiError(
            404,
            f"no workspace or snapshot matches {reference}; "
            "`onggi remote-sessions` and `onggi snapshots` list yours",
        )
    found = [each for each in found if each.id == reference] or found
    if len(found) > 1:
        choices = "".join(
            f"\n  {each.id}  {type(each).__name__.lower()} {each.name}" for each in found
        )
        raise UsageError(f"{reference} is ambiguous; use one of these ids:{choices}")
    return found[0]


def fork(
    client: Client, source: Source, name: str | None = None, *, wait: bool = True
) -> Workspace:
    if isinstance(source, Snapshot):
        source = client.snapshots.finished(source)
    return _fork(client, source, source, name, wait=wait)


def fork_to(client: Client, source: Source, target: Client, name: str | None = None) -> Workspace:
    """Forks onto another server through a snapshot at each end, and deletes those it made."""
    target.snapshots.list()  # A server that has no snapshots then fails before any work is done.
    with contextlib.ExitStack() as passing:
        if isinstance(source, Workspace):
            note(f"Taking a snapshot of {source.name}…")
            source = snapshots.take(client, source)
            passing.callback(snapshots.discard, client, source.id)
        copy = snapshots.copy(client, source, target)
        passing.callback(snapshots.discard, target, copy.id)
        return _fork(target, copy, source, name, wait=True)


def _fork(
    client: Client, source: Source, known_as: Source, name: str | None, *, wait: bool
) -> Workspace:
    """`known_as` is what this machine has records of: the source, or the source's original."""
    with _making(client) as fork_id:
        if isinstance(known_as, Snapshot):
            record, point = folders.of_snapshot(known_as.id), known_as.id
            original, stem = known_as.workspace_id, known_as.workspace_name
        else:
            record, point = folders.of_workspace(known_as.id), fork_id
            original, stem = known_as.id, known_as.name
        folders.hand_on(record, folders.of_workspace(fork_id))
        workspace = client.fork(fork_id, name or f"{stem[:240]}-fork", source)
        ssh_hosts.update(client, workspace)
        if wait:
            note(f"Starting workspace {workspace.name} on {client.server_name}…")
            workspace = client.wake(fork_id, note)
            # The snapshot may have been made under another account.
            if isinstance(source, Snapshot):
                client.send_git_author(fork_id)
            _mark_point(client, workspace, point, [original] if original else [])
        return workspace


def _mark_point(client: Client, fork: Workspace, point: str, relatives: list[str]) -> None:
    try:
        with reported():
            if trees := Baseline.all_of(fork.id):
                with Ssh(client.access(fork.id)) as ssh:
                    for tree in trees:
                        fork_points.mark(ssh, tree, point, relatives)
    except OnggiError as error:
        warn(f"pulling both {fork.name} and its original may conflict on their older work: {error}")


@contextlib.contextmanager
def _making(client: Client) -> Iterator[str]:
    """Gives the id for a new fork, and deletes that fork if the block fails."""
    fork_id = str(uuid.uuid4())
    try:
        yield fork_id
    except BaseException:
        try:
            with cancellation.within(None):
                lifecycle.delete(client, fork_id, purge=True, wait=False)
        except OnggiError as error:
            if isinstance(error, ApiError) and error.status == 404:
                folders.forget_workspace(fork_id)
            else:
                warn(f"{error}; `onggi delete {fork_id}` removes the fork")
        raise
