"""Maps paths between the editor's copy of a project and the sandbox's.

A path from the sandbox is either mapped to a place inside the local project, or dropped.
"""

import os
import posixpath
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit


@dataclass(frozen=True)
class Paths:
    root: str  # This is spelt as the editor spells it, perhaps through a symlink.
    remote: str
    remote_cwd: str  # The agent's relative paths start here.

    def inward(self, path: str) -> str | None:
        """Gives the sandbox's name for a local path, or None if it is outside the project."""
        if not _absolute(path):
            return None
        rest = _below(self.root, path) or _below(realpath(self.root), realpath(path))
        return rest and posixpath.normpath(posixpath.join(self.remote, rest))

    def outward(self, path: str) -> str | None:
        """Gives the local name for a sandbox's path, if it is in the project at both ends."""
        path = posixpath.join(self.remote_cwd, path)
        if not (_absolute(path) and (rest := _below(self.remote, path))):
            return None
        local = posixpath.normpath(posixpath.join(self.root, rest))
        return local if _below(realpath(self.root), realpath(local)) else None

    def uri_inward(self, uri: str) -> str | None:
        """Maps a file URI into the sandbox, and leaves any other URI as it is."""
        if not uri.lower().startswith("file:"):
            return uri
        path, rest = _split(uri)
        return (there := self.inward(path)) and _file_uri(there) + rest

    def uri_outward(self, uri: str) -> str:
        """A URI outside both the project and the web gets a scheme that no editor opens."""
        if uri.lower().startswith(("http://", "https://")):
            return uri
        path, rest = _split(uri)
        if path and (here := self.outward(path)):
            return _file_uri(here) + rest
        return "sandbox:" + quote(path or uri, errors="replace")


def spelling_of(root: Path, cwd: Path) -> str:
    """Gives the project's root as it appears in the editor's `cwd`."""
    return str(next((each for each in (cwd, *cwd.parents) if each.resolve() == root), root))


def _absolute(path: str) -> bool:
    try:
        return path.startswith("/") and b"\0" not in os.fsencode(path) and len(path) <= 4096
    except UnicodeEncodeError:
        return False


def _below(root: str, path: str) -> str | None:
    normal = PurePosixPath(posixpath.normpath(path))
    return str(normal.relative_to(root)) if normal.is_relative_to(root) else None


def _split(uri: str) -> tuple[str, str]:
    """Gives a local file URI's path, and its query and fragment, which may hold line numbers."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return "", ""
    if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
        return "", ""
    rest = f"?{parts.query}" * bool(parts.query) + f"#{parts.fragment}" * bool(parts.fragment)
    return unquote(parts.path, errors="surrogateescape"), rest


def _file_uri(path: str) -> str:
    return "file://" + quote(os.fsencode(path))
