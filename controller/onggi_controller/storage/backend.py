"""The interface of a snapshot back end. Every method blocks, and raises only the errors here."""

from collections.abc import Generator
from typing import Protocol

from onggi_controller.errors import NotFoundError, RefusedError, UnavailableError

# Only objects with this suffix are ever listed or swept.
SUFFIX = ".onggi.tar.zst"
CHUNK_BYTES = 2**20


class StorageError(UnavailableError):
    """The storage is full, unreachable or refuses access. This may be temporary."""


class MissingSnapshotError(NotFoundError):
    """The storage answered, and has no such key."""


class SnapshotTooLargeError(RefusedError):
    status = 413


class Upload(Protocol):
    def add(self, chunk: bytes) -> None: ...

    def commit(self) -> None:
        """Make it durable and visible, in one step."""

    def discard(self) -> None:
        """Frees whatever was not committed. It never raises, and `sweep` removes any remains."""


class Backend(Protocol):
    def upload(self, key: str) -> Upload:
        """Does no I/O yet."""

    def read(self, key: str) -> Generator[bytes, None, None]: ...

    def delete(self, key: str) -> None: ...

    def written(self) -> dict[str, float]: ...

    def sweep(self, before: float) -> None: ...
