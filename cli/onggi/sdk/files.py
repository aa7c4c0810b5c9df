"""A sandbox's files. Single ones are streamed; uploads and downloads are syncs, with its guards."""

import json
import os
import posixpath
import warnings
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from onggi.connection.ssh import Ssh, exec_script
from onggi.errors import OnggiError, UnreachableError
from onggi.sdk import file_program
from onggi.sdk.arguments import listed
from onggi.sdk.connection import Connection
from onggi.sdk.processes import Input, Process
from onggi.text import listing, printable
from onggi_common.sandbox import SANDBOX_HOME, SANDBOX_PYTHON

if TYPE_CHECKING:
    from onggi.transfer.sync.summary import Summary

AnyPath = str | os.PathLike[str]
Entries = list["Entry"]

_COMPLAINT_BYTES = 2000


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Literal["file", "directory", "link", "other"]
    size: int
    mode: int
    modified: float


def resolved(cwd: str, path: AnyPath) -> str:
    path = os.fspath(path)
    return SANDBOX_HOME + path[1:] if path.partition("/")[0] == "~" else posixpath.join(cwd, path)


class Files:
    """Paths in the sandbox start at its `cwd`. A failure there is the OSError it would be here."""

    def __init__(self, connection: Connection, workspace_id: str, cwd: str) -> None:
        self._connection, self._workspace_id, self._cwd = connection, workspace_id, cwd

    def read(self, path: AnyPath) -> bytes:
        return b"".join(self.stream(path))

    def read_text(self, path: AnyPath, encoding: str = "utf-8") -> str:
        return self.read(path).decode(encoding)

    def stream(self, path: AnyPath) -> Generator[bytes, None, None]:
        """The file's content, a block at a time."""
        return self._call("read", path, b"")

    def write(self, path: AnyPath, content: Input) -> None:
        """Make or replace a file, and its folders. It appears whole or not at all."""
        b"".join(self._call("write", path, content))

    def list(self, path: AnyPath = ".") -> Entries:
        lines = b"".join(self._call("list", path, b"")).splitlines()
        try:
            return [Entry(*json.loads(line)) for line in lines]
        except (ValueError, TypeError):
            raise OnggiError("the workspace's list of files makes no sense; try again") from None

    def upload(
        self,
        source: AnyPath,
        target: AnyPath = "./",
        *,
        include: Sequence[str] = (),
        include_ignored: bool = False,
    ) -> "Summary":
        """Copy a file or folder to the sandbox, as `onggi sync up` does."""
        paths = os.fspath(source), resolved(self._cwd, target)
        return self._sync(True, *paths, include, include_ignored)

    def download(
        self,
        source: AnyPath,
        target: AnyPath = "./",
        *,
        include: Sequence[str] = (),
        include_ignored: bool = False,
    ) -> "Summary":
        """Copy a file or folder to this machine, as `onggi sync down` does."""
        paths = resolved(self._cwd, source), os.fspath(target)
        return self._sync(False, *paths, include, include_ignored)

    def _sync(
        self, up: bool, source: str, target: str, include: Sequence[str], include_ignored: bool
    ) -> "Summary":
        from onggi.transfer.sync.operation import Request, sync

        request = Request(
            up, source, target, include_ignored=include_ignored, includes=listed(include)
        )
        with self._connection.working() as api, Ssh(api.access(self._workspace_id)) as ssh:
            summary = sync(ssh, self._workspace_id, request)
        # Going up, what is merely ignored stays where it is safe. Coming down, it may be a result.
        if missing := [*summary.held_back, *summary.skipped, *([] if up else summary.left_out)]:
            names = listing(missing, len(missing))
            warnings.warn(
                f"These were not copied; name those that you want in include=:\n{names}",
                stacklevel=3,
            )
        if refused := [f"{name}: {reason}" for name, reason in summary.refused.items()]:
            raise OnggiError(f"These were not copied; rename or move them:\n{listing(refused)}")
        return summary

    def _call(self, operation: str, path: AnyPath, stdin: Input) -> Generator[bytes, None, None]:
        path, complaint = resolved(self._cwd, path), b""
        program = Path(file_program.__file__).read_text()
        argv = [SANDBOX_PYTHON, "-P", "-c", program, operation, path]
        with self._connection.working() as api:
            ssh = Ssh(api.access(self._workspace_id))
        with Process(ssh, exec_script(argv), stdin=stdin) as process:
            try:
                for chunk in process:
                    if chunk.stream == "stdout":
                        yield chunk.data
                    else:
                        complaint = (complaint + chunk.data)[-_COMPLAINT_BYTES:]
            except UnreachableError as error:
                raise explained(error, complaint) from None
        if process.exit_code == file_program.FAILED and complaint.strip().isdigit():
            number = int(complaint.strip()[:4])
            raise OSError(number, os.strerror(number), path)
        if process.exit_code:
            raise explained(OnggiError(f"could not {operation} {printable(path)}"), complaint)


def explained(error: OnggiError, stderr: bytes) -> OnggiError:
    """With the last line of stderr, which is where the tunnel gives its reason."""
    last = stderr[-_COMPLAINT_BYTES:].decode(errors="replace").strip().rpartition("\n")[2]
    return type(error)(f"{error}\n{printable(last)}".strip())
