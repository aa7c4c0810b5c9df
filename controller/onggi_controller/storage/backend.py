"""What a place for snapshots must do. Every method blocks, and raises only the errors here."""

from collections.abc import Generator
from typing import Protocol

from onggi_controller.errors import NotFoundError, RefusedError, UnavailableError

# Nothing else in a folder or a bucket is ever listed or swept.
SUFFIX = ".onggi.tar.zst"
CHUNK_BYTES = 2**20


class StorageError(UnavailableError):
    """The storage is full, unreachable or refuses us, which may pass."""


class MissingSnapshotError(NotFoundError):
    """The storage answered, and has no such key."""


class SnapshotTooLargeError(RefusedError):
    status = 413


class Upload(Protocol):
    def add(self, chunk: bytes) -> None: ...

    def commit(self) -> None:
        """Make it durable and visible, in one step."""

    def discard(self) -> None:
        """Free whatever was not committed. Never raises: `sweep` takes what this cannot."""


class Backend(Protocol):
    def upload(self, key: str) -> Upload:
        """Does no I/O yet."""

    def read(self, key: str) -> Generator[bytes, None, None]: ...

    def delete(self, key: str) -> None: ...

    def written(self) -> dict[str, float]: ...

    def sweep(self, before: float) -> None: ...
