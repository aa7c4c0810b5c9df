"""Stored snapshots as a program sees them. `Sandbox.snapshot` takes one."""

import builtins
from pathlib import Path

from onggi.api.models import Snapshot
from onggi.sdk.connection import Connection
from onggi.sdk.files import AnyPath
from onggi.workspaces import snapshots


class Snapshots:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self) -> builtins.list[Snapshot]:
        """List the snapshots that are complete."""
        return self._connection.api.snapshots.list()

    def get(self, snapshot: str | Snapshot) -> Snapshot:
        """Find a snapshot by its name, its id or the start of its id."""
        reference = snapshot if isinstance(snapshot, str) else snapshot.id
        return self._connection.api.snapshots.find(reference)

    def delete(self, snapshot: str | Snapshot) -> None:
        with self._connection.working() as api:
            snapshots.delete(api, self.get(snapshot).id)

    def export(self, snapshot: str | Snapshot, path: AnyPath) -> None:
        """Write it to a new file, which any server can import."""
        with self._connection.working() as api:
            snapshots.export(api, self.get(snapshot), Path(path))

    def import_file(self, path: AnyPath, name: str | None = None) -> Snapshot:
        with self._connection.working() as api:
            return snapshots.import_file(api, Path(path), name)
