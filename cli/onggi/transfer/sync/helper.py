"""The client of `onggi_worker.ssh.syncing`. It checks every reply before anything uses it."""

from collections.abc import Sequence

from onggi.connection.helper import Helper, HelperError
from onggi.errors import OnggiError
from onggi_common.sync.listing import MOST_PATHS, Entry, Kind, Listing
from onggi_common.sync.names import is_name, parent
from onggi_common.sync.placement import Placed, Write

_KINDS = {kind.value: kind for kind in Kind}


class SyncHelper(Helper):
    module = "onggi_worker.ssh.syncing"

    def kind_of(self, path: str) -> Kind | None:
        return _KINDS.get(str(self._call("kind", path=path)))

    def scan(
        self, root: str, only: str | None, patterns: Sequence[str], skip: Sequence[str]
    ) -> Listing:
        return parse_listing(
            self._call("scan", root=root, only=only, patterns=patterns, skip=skip), only
        )

    def digests(self, root: str, paths: Sequence[str]) -> list[object]:
        reply = self._call("digests", root=root, paths=paths)
        if not isinstance(reply, list) or len(reply) != len(paths):
            raise _malformed("checksums")
        return reply

    def stage(self, root: str, files: Sequence[str]) -> str:
        """Makes a staging folder, which is removed when the connection ends."""
        reply = self._call("stage", root=root, files=files)
        if not is_name(reply):
            raise _malformed("staging folder")
        return str(reply)

    def place(
        self, root: str, staging: str, removals: Sequence[str], writes: Sequence[Write]
    ) -> Placed:
        match self._call("place", root=root, staging=staging, removals=removals, writes=writes):
            case {"backup": str() | None as backup, "failed": dict(failed)}:
                return Placed(backup, {path: str(reason) for path, reason in failed.items()})
        raise _malformed("report")

    def _call(self, name: str, **arguments: object) -> object:
        try:
            reply = self.call(name, **arguments)
        except HelperError as error:
            raise OnggiError(f"{error}. Put that right and sync again.") from None
        if "result" not in reply:
            raise _malformed("reply")
        return reply["result"]


def parse_listing(reply: object, only: str | None) -> Listing:
    """Accepts only plain relative paths, each inside a folder that was listed before it."""
    if not isinstance(reply, dict) or len(reply) > MOST_PATHS:
        raise _malformed("list of files")
    listing: Listing = {}
    folders = set() if only else {""}
    for path, fields in reply.items():
        entry = _parse_entry(fields)
        plain = is_name(path) and not {"", ".", ".."} & set(path.split("/"))
        if not (entry and plain and (path == only or parent(path) in folders)):
            raise _malformed(f"path, {path[:200]!r}")
        listing[path] = entry
        if entry.kind == Kind.FOLDER:
            folders.add(path)
    return listing


def _parse_entry(fields: object) -> Entry | None:
    match fields:
        case [str(kind), int(size), int(modified_ns), int(mode), str(link)] if (
            kind in _KINDS
            and 0 <= size < 2**63
            and abs(modified_ns) < 2**80
            and (kind != Kind.LINK or is_name(link))
        ):
            modified_ns = min(max(modified_ns, 0), 2**63 - 1)
            return Entry(_KINDS[kind], size, modified_ns, mode & 0o777, link)
    return None


def _malformed(what: str) -> OnggiError:
    return OnggiError(
        f"The workspace sent a malformed {what}, so the sync stopped. Check what runs there."
    )
