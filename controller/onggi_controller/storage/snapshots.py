"""Where snapshots are kept: a folder or an S3 bucket, as whole files under keys.

Each operation has a thread of its own. So storage that hangs holds up neither the event loop nor
the threads that the store shares, and the clean-up after a cancelled step runs after that step.
"""

import asyncio
import contextlib
import importlib.util
import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from onggi_controller.errors import ConflictError, SetupError
from onggi_controller.settings import Settings
from onggi_controller.storage.backend import (
    Backend,
    MissingSnapshotError,
    SnapshotTooLargeError,
    StorageError,
)
from onggi_controller.storage.folder import FolderBackend

__all__ = [
    "MissingSnapshotError",
    "SnapshotTooLargeError",
    "Storage",
    "StorageError",
    "open_storage",
]

_ABANDONED_SECONDS = 3600.0
_Result = TypeVar("_Result")


class _Thread:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(1, "snapshots")
        self._latest: Future[Any] | None = None

    async def run(self, step: Callable[..., _Result], *arguments: object) -> _Result:
        self._latest = running = self.pool.submit(step, *arguments)
        return await asyncio.wrap_future(running)

    def when_idle(self, then: Callable[[], object]) -> None:
        """Calls `then` now, or when a step that has outlived its cancelled task finishes."""
        if self._latest:
            self._latest.add_done_callback(lambda _: then())
        else:
            then()


@contextlib.contextmanager
def _thread(last: Callable[[], object] = lambda: None) -> Iterator[_Thread]:
    thread = _Thread()
    try:
        yield thread
    finally:
        thread.pool.submit(last)
        thread.pool.shutdown(wait=False)


def _checked(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,149}", key):
        raise ValueError(f"{key!r} is no storage key")
    return key


class Storage:
    def __init__(self, backend: Backend, max_bytes: int, refusal: str | None = None) -> None:
        self._backend, self.max_bytes = backend, max_bytes
        self.refusal = refusal  # why nothing can ever be written
        self._writing: list[str] = []

    async def write(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        """The key appears only if `chunks` ends without an error, and is durable on return."""
        if self.refusal:
            raise ConflictError(self.refusal)
        upload, size = self._backend.upload(_checked(key)), 0
        with _thread(last=upload.discard) as thread, self._noted_as_writing(key, thread):
            async for chunk in chunks:
                if (size := size + len(chunk)) > self.max_bytes:
                    raise SnapshotTooLargeError(
                        f"the snapshot is larger than {self.max_bytes / 2**30:.3g} GiB "
                        "(the server's ONGGI_SNAPSHOT_MAX_SIZE)"
                    )
                await thread.run(upload.add, chunk)
            await thread.run(upload.commit)

    def is_writing(self, key: str) -> bool:
        """Whether the key may still appear, as it can even after its write was cancelled."""
        return key in self._writing

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        chunks = self._backend.read(_checked(key))
        with _thread(last=chunks.close) as thread:
            while chunk := await thread.run(lambda: next(chunks, b"")):
                yield chunk

    async def delete(self, key: str) -> None:
        """Also frees its unfinished writes. Does nothing if the key is not there."""
        with _thread() as thread:
            await thread.run(self._backend.delete, _checked(key))

    async def written(self) -> dict[str, float]:
        """Every whole snapshot's key, with the time at which it was written."""
        with _thread() as thread:
            return await thread.run(self._backend.written)

    async def sweep(self, idle_seconds: float = _ABANDONED_SECONDS) -> None:
        """Free the unfinished writes that a crash left. Whole snapshots are never touched."""
        with _thread() as thread:
            await thread.run(self._backend.sweep, time.time() - idle_seconds)

    @contextlib.contextmanager
    def _noted_as_writing(self, key: str, thread: _Thread) -> Iterator[None]:
        self._writing.append(key)
        try:
            yield
        finally:
            thread.when_idle(lambda: self._writing.remove(key))


def open_storage(settings: Settings, state: Path) -> Storage:
    """Makes no connection yet, so a server can start while its storage is down."""
    place, max_bytes = settings.snapshot_storage, settings.snapshot_max_size
    if place == "none":
        refusal = "this server keeps no snapshots; its operator can set ONGGI_SNAPSHOT_STORAGE"
        return Storage(FolderBackend(state / "snapshots", 0), max_bytes, refusal)
    if not (place and place.startswith("s3://")):
        folder = Path(place) if place else state / "snapshots"
        return Storage(FolderBackend(folder, settings.disk_reserve), max_bytes)
    if not importlib.util.find_spec("boto3"):
        raise SetupError("ONGGI_SNAPSHOT_STORAGE names a bucket: install onggi[s3] to use one")
    from onggi_controller.storage.s3 import S3Backend

    return Storage(S3Backend(place, max_bytes), max_bytes)
