"""Talks to the workspace's end of a sync, and believes no reply until it is checked."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from onggi import cancellation
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_common.sync.listing import MOST_PATHS, Entry, Kind, Listing
from onggi_common.sync.names import is_name, parent
from onggi_common.sync.placement import Placed, Write

_MOST_REPLY_BYTES = 256 << 20
_KINDS = {kind.value: kind for kind in Kind}


class Remote:
    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self._process = process
        self._errors = errors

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
        """A staging folder, which lasts as long as the connection."""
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

    def _call(self, call: str, **arguments: object) -> object:
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # the missing reply will say why
            self._process.stdin.write(json.dumps({"call": call, **arguments}).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline(_MOST_REPLY_BYTES)
        if not line:
            raise OnggiError(f"The workspace stopped answering.\n{complaint(self._errors)}")
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            reply = None
        match reply:
            case {"result": result}:
                return result
            case {"error": str(error)}:
                raise OnggiError(
                    f"In the workspace: {error[:2000]}. Put that right and sync again."
                )
        raise _malformed("reply")


@contextlib.contextmanager
def connect(ssh: Ssh) -> Iterator[Remote]:
    command = ssh.command([SANDBOX_PYTHON, "-m", "onggi_worker.ssh.syncing", "1"])
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, env=ssh.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        )
        try:
            cancellation.adopt(process)
            yield Remote(process, errors)
        finally:
            # The other end tidies up when it is cut off. Ending its input as well would start
            # that early, and the interrupt would then break it off.
            process.terminate()
            process.wait()
            process.communicate()


def complaint(errors: IO[bytes]) -> str:
    errors.seek(0)
    return errors.read(4000).decode(errors="replace").strip()


def parse_listing(reply: object, only: str | None) -> Listing:
    """A tree of plain relative names: each path lies in a folder that was listed before it."""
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
