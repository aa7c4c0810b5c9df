"""The client of the API's routes for snapshots."""

import builtins
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from onggi.api.models import Snapshot
from onggi.connection.transport import Transport
from onggi.errors import ApiError, OnggiError, UsageError

_POLL = {"wait": 2}
# The server verifies a whole import before it answers.
_IMPORT_SECONDS = 3600


class Snapshots:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def matching(self, reference: str) -> builtins.list[Snapshot]:
        """Matches an id, a name or the start of an id. A pending snapshot needs its whole id."""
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

    def list(self) -> builtins.list[Snapshot]:
        items = self._transport.request("GET", "/v1/snapshots")["items"]
        return [Snapshot.from_reply(each) for each in items]

    def find(self, reference: str) -> Snapshot:
        if not (found := self.matching(reference)):
            raise ApiError(404, f"no snapshot matches {reference}; `onggi snapshots` lists yours")
        if len(found) > 1:
            choices = "".join(f"\n  {each.id}  {each.name}" for each in found)
            raise UsageError(f"{reference} is ambiguous; use one of these ids:{choices}")
        return found[0]

    def create(self, snapshot_id: str, workspace_id: str, name: str) -> Snapshot:
        return self._call("PUT", snapshot_id, json={"workspace": workspace_id, "name": name})

    def finished(self, snapshot: Snapshot) -> Snapshot:
        while snapshot.status == "pending":
            snapshot = self._call("GET", snapshot.id, params=_POLL)
        if snapshot.status != "ready":
            raise OnggiError(f"snapshot {snapshot.name} failed: {snapshot.message}")
        return snapshot

    def delete(self, snapshot_id: str) -> None:
        self._transport.request("DELETE", f"/v1/snapshots/{snapshot_id}")

    def download(self, snapshot_id: str) -> Iterator[bytes]:
        return self._transport.download(f"/v1/snapshots/{snapshot_id}/content")

    def upload(self, snapshot_id: str, blocks: Iterable[bytes], name: str | None) -> Snapshot:
        import httpx

        timeout = httpx.Timeout(_IMPORT_SECONDS, connect=10)
        options = {"content": blocks, "params": {"name": name} if name else {}}
        return self._call("PUT", f"{snapshot_id}/content", timeout=timeout, **options)

    def _call(self, method: str, suffix: str, **options: Any) -> Snapshot:
        path = f"/v1/snapshots/{suffix}"
        return Snapshot.from_reply(self._transport.request(method, path, **options))


def _is_id(reference: str) -> bool:
    try:
        return str(uuid.UUID(reference)) == reference
    except ValueError:
        return False
