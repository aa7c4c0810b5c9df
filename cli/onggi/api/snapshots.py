"""The server's snapshots, with this machine's record of each kept in step."""

import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from onggi import cancellation
from onggi.api.models import Snapshot, Workspace
from onggi.connection.transport import Transport
from onggi.errors import ApiError, OnggiError, OutdatedServerError, UsageError
from onggi.state import folders
from onggi.ui.reporter import transfer_progress

_POLL = {"wait": 2}
_BLOCK_BYTES = 2**20
# The server reads an import back before it answers.
_IMPORT_TIMEOUT = httpx.Timeout(3600, connect=10)


class Snapshots:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def matching(self, reference: str) -> list[Snapshot]:
        """By id, name or the start of an id. One that is being taken is found by its whole id."""
        if _is_id(reference):
            try:
                return [self._call("GET", reference)]
            except ApiError as error:
                if error.status != 404:
                    raise
        return [
            each
            for each in self.list()
            if each.name == reference or (reference and each.id.startswith(reference))
        ]

    def list(self) -> list[Snapshot]:
        try:
            items = self._transport.request("GET", "/v1/snapshots")["items"]
        except ApiError as error:
            if error.status != 404:
                raise
            raise OutdatedServerError from None
        return [Snapshot.from_reply(each) for each in items]

    def find(self, reference: str) -> Snapshot:
        if not (found := self.matching(reference)):
            raise ApiError(404, f"no snapshot matches {reference}; `onggi snapshots` lists yours")
        if len(found) > 1:
            choices = "".join(f"\n  {each.id}  {each.name}" for each in found)
            raise UsageError(f"{reference} is ambiguous; use one of these ids:{choices}")
        return found[0]

    def take(self, workspace: Workspace, name: str | None = None, *, wait: bool = True) -> Snapshot:
        """If it fails or is interrupted, none is left."""
        # Not the workspace's own name, which `fork` would then find ambiguous.
        name = name or f"{workspace.name[:200]}-{time.strftime('%Y%m%d-%H%M%S')}"
        with self._making() as snapshot_id:
            record = folders.of_workspace(workspace.id)
            folders.hand_on(record, folders.of_snapshot(snapshot_id))
            snapshot = self._call(
                "PUT", snapshot_id, json={"workspace": workspace.id, "name": name}
            )
            return self.finished(snapshot) if wait else snapshot

    def finished(self, snapshot: Snapshot) -> Snapshot:
        while snapshot.status == "pending":
            snapshot = self._call("GET", snapshot.id, params=_POLL)
        if snapshot.status != "ready":
            raise OnggiError(f"snapshot {snapshot.name} failed: {snapshot.message}")
        return snapshot

    def delete(self, snapshot_id: str) -> None:
        self._transport.request("DELETE", f"/v1/snapshots/{snapshot_id}")
        folders.forget_snapshot(snapshot_id)

    def discard(self, snapshot_id: str) -> None:
        """For clean-up, which must not hide the failure that led to it."""
        with cancellation.within(None), contextlib.suppress(OnggiError):
            self.delete(snapshot_id)
        folders.forget_snapshot(snapshot_id)

    def export(self, snapshot: Snapshot, path: Path) -> None:
        """The file is private, and appears whole or not at all."""
        if os.path.lexists(path):
            raise UsageError(f"{path} exists; remove it, or choose another name")
        if not path.parent.is_dir():
            raise UsageError(f"there is no folder {path.parent}")
        with tempfile.TemporaryDirectory(prefix=".onggi-", dir=path.parent) as folder:
            (draft := Path(folder, "snapshot")).touch(0o600)
            with draft.open("wb") as file, self._content(snapshot, "Exporting") as blocks:
                file.writelines(blocks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    def import_file(self, path: Path, name: str | None = None) -> Snapshot:
        if not path.is_file():
            raise UsageError(f"{path} is not a file; name one from `onggi snapshots export`")
        with path.open("rb") as file:
            blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
            with _shown(blocks, f"Importing {path.name}", path.stat().st_size) as shown:
                try:
                    return self._import(shown, name)
                except ApiError as error:
                    if error.status != 422:
                        raise
                    raise UsageError(f"{path} was not imported: {error}") from None

    def copy_to(self, snapshot: Snapshot, target: "Snapshots") -> Snapshot:
        """It streams through this machine, so neither server needs to reach the other."""
        with self._content(snapshot, "Copying") as blocks:
            return target._import(blocks, None)

    def _content(
        self, snapshot: Snapshot, verb: str
    ) -> contextlib.AbstractContextManager[Iterator[bytes]]:
        snapshot = self.finished(snapshot)
        blocks = self._transport.download(f"/v1/snapshots/{snapshot.id}/content")
        return _shown(blocks, f"{verb} {snapshot.name}", snapshot.size_bytes)

    def _import(self, blocks: Iterable[bytes], name: str | None) -> Snapshot:
        options = {"content": blocks, "params": {"name": name} if name else {}}
        with self._making() as snapshot_id:
            reply = self._call("PUT", f"{snapshot_id}/content", timeout=_IMPORT_TIMEOUT, **options)
            return self.finished(reply)

    @contextlib.contextmanager
    def _making(self) -> Iterator[str]:
        snapshot_id = str(uuid.uuid4())
        try:
            yield snapshot_id
        except BaseException:
            self.discard(snapshot_id)
            raise

    def _call(self, method: str, suffix: str, **options: Any) -> Snapshot:
        path = f"/v1/snapshots/{suffix}"
        return Snapshot.from_reply(self._transport.request(method, path, **options))


def _is_id(reference: str) -> bool:
    try:
        return str(uuid.UUID(reference)) == reference
    except ValueError:
        return False


@contextlib.contextmanager
def _shown(blocks: Iterable[bytes], label: str, size: int) -> Iterator[Iterator[bytes]]:
    """The blocks may be read in a request's own thread, so leaving here is what ends them."""
    wanted = True

    def counted() -> Iterator[bytes]:
        for block in blocks:
            if not wanted:
                raise cancellation.Cancelled
            advance(len(block))
            yield block

    with transfer_progress(label, size) as advance:
        try:
            yield counted()
        finally:
            wanted = False
