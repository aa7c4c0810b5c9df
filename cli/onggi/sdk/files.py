"""A sandbox's files in the SDK. A single file is streamed, and an upload or download is a sync."""

import contextlib
import os
import posixpath
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from onggi.connection.helper import Helper, HelperEndedError, HelperError
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError, UsageError
from onggi.sdk.arguments import listed
from onggi.sdk.connection import Connection
from onggi.sdk.processes import Input, input_blocks
from onggi.text import listing, printable
from onggi_common.helpers import BLOCK_BYTES
from onggi_common.sandbox import SANDBOX_HOME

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
    """Paths in the sandbox start at its `cwd`. A failure there raises the usual OSError here."""

    def __init__(self, connection: Connection, workspace_id: str, cwd: str) -> None:
        self._connection, self._workspace_id, self._cwd = connection, workspace_id, cwd

    def read(self, path: AnyPath) -> bytes:
        return b"".join(self.stream(path))

    def read_text(self, path: AnyPath, encoding: str = "utf-8") -> str:
        return self.read(path).decode(encoding)

    def stream(self, path: AnyPath) -> Generator[bytes, None, None]:
        """The file's content, a block at a time."""
        with self._calling("read", path) as helper:
            yield from helper.read_blocks()
            helper.read()

    def write(self, path: AnyPath, content: Input) -> None:
        """Make or replace a file, and its folders. It appears whole or not at all."""
        with self._calling("write", path) as helper:
            helper.send(content)

    def list(self, path: AnyPath = ".") -> Entries:
        with self._calling("list", path) as helper:
            reply = helper.read()
        try:
            return [Entry(*each) for each in reply["entries"]]
        except (KeyError, TypeError):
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
        # An ignored file that is not uploaded is still safe here, but one that is not downloaded
        # may be a result that the caller wanted.
        if missing := [*summary.held_back, *summary.skipped, *([] if up else summary.left_out)]:
            names = listing(missing, len(missing))
            warnings.warn(
                f"These were not copied; name those that you want in include=:\n{names}",
                stacklevel=3,
            )
        if refused := [f"{name}: {reason}" for name, reason in summary.refused.items()]:
            raise OnggiError(f"These were not copied; rename or move them:\n{listing(refused)}")
        return summary

    @contextlib.contextmanager
    def _calling(self, name: str, path: AnyPath) -> Iterator["FilesHelper"]:
        if "\0" in (path := resolved(self._cwd, path)):
            raise UsageError("a command or path cannot hold a NUL character")
        with self._connection.working() as api:
            ssh = Ssh(api.access(self._workspace_id))
        with ssh, FilesHelper(ssh) as helper:
            try:
                helper.write(call=name, path=path)
                yield helper
            except HelperError as error:
                if error.errno is None:
                    raise
                raise OSError(error.errno, os.strerror(error.errno), path) from None


class FilesHelper(Helper):
    module = "onggi_worker.files"

    def send(self, content: Input) -> None:
        """Streams the content, and waits for the reply.

        A thread does the sending. So a failure in the sandbox, or a cancellation, is noticed even
        while the caller's source has nothing to give.
        """
        failures: list[BaseException] = []
        threading.Thread(target=self._feed, args=(content, failures), daemon=True).start()
        try:
            self.read()
        except HelperEndedError:
            if failures:
                raise failures[0] from None
            raise

    def _feed(self, content: Input, failures: list[BaseException]) -> None:
        try:
            for block in _stream(content):
                try:
                    self.wire.write_block(block)
                except (BrokenPipeError, ValueError):  # The helper has ended, and `read` says why.
                    return
        except BaseException as error:
            # The stream never gets its last block, so the sandbox keeps the old file.
            failures.append(error)
            self.terminate()


def _stream(content: Input) -> Iterator[bytes]:
    """Gives blocks of a bounded size. Only the last is empty, since that ends the stream."""
    for piece in input_blocks(content):
        data = memoryview(piece.encode() if isinstance(piece, str) else piece).cast("B")
        for start in range(0, len(data), BLOCK_BYTES):
            yield bytes(data[start : start + BLOCK_BYTES])
    yield b""


def explained(error: OnggiError, stderr: bytes) -> OnggiError:
    """Adds the last line of stderr to the error, since the tunnel gives its reason there."""
    last = stderr[-_COMPLAINT_BYTES:].decode(errors="replace").strip().rpartition("\n")[2]
    return type(error)(f"{error}\n{printable(last)}".strip())
