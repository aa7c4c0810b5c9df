"""Snapshots in a private folder. Each is written under another name, synced, and then renamed."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO

from onggi_common.home.files import flush
from onggi_controller.storage.backend import (
    CHUNK_BYTES,
    SUFFIX,
    MissingSnapshotError,
    StorageError,
)

_DRAFT = ".onggi-draft"


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot use the server's snapshot folder: {error.strerror}") from error


class FolderBackend:
    def __init__(self, path: Path, reserve: int) -> None:
        self._path, self._reserve = path, reserve

    def upload(self, key: str) -> "_Draft":
        return _Draft(self._path / (key + SUFFIX), self._reserve)

    def read(self, key: str) -> Generator[bytes, None, None]:
        with _explained():
            try:
                with (self._path / (key + SUFFIX)).open("rb") as file:
                    while chunk := file.read(CHUNK_BYTES):
                        yield chunk
            except FileNotFoundError:
                raise MissingSnapshotError(
                    f"the server's snapshot folder has no {key}{SUFFIX}"
                ) from None

    def delete(self, key: str) -> None:
        with _explained():
            for path in [*self._matching(f".{key}{SUFFIX}~*{_DRAFT}"), self._path / (key + SUFFIX)]:
                path.unlink(missing_ok=True)

    def written(self) -> dict[str, float]:
        return {
            path.name.removesuffix(SUFFIX): at for path, at in self._matching(f"*{SUFFIX}").items()
        }

    def sweep(self, before: float) -> None:
        with _explained():
            for path, at in self._matching(f".*{_DRAFT}").items():
                if at < before:
                    path.unlink(missing_ok=True)

    def _matching(self, pattern: str) -> dict[Path, float]:
        found = {}
        with _explained():
            for path in self._path.glob(pattern):
                with contextlib.suppress(FileNotFoundError):
                    found[path] = path.stat().st_mtime
        return found


class _Draft:
    def __init__(self, target: Path, reserve: int) -> None:
        self._target, self._folder, self._reserve = target, target.parent, reserve
        self._file: IO[bytes] | None = None
        self._name = ""

    def _opened(self) -> IO[bytes]:
        if not self._file:
            if not self._folder.is_dir():
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                flush(self._folder.parent)
            descriptor, self._name = tempfile.mkstemp(
                _DRAFT, f".{self._target.name}~", self._folder
            )
            self._file = os.fdopen(descriptor, "wb")
        return self._file

    def add(self, chunk: bytes) -> None:
        with _explained():
            file = self._opened()
            # The database may be on the same disk.
            if shutil.disk_usage(self._folder).free - len(chunk) < self._reserve:
                raise StorageError(
                    "the disk of the server's snapshot folder is down to its reserve "
                    "(ONGGI_DISK_RESERVE); delete snapshots or workspaces"
                )
            file.write(chunk)

    def commit(self) -> None:
        with _explained():
            file = self._opened()
            file.flush()
            os.fsync(file.fileno())
            os.replace(self._name, self._target)
            flush(self._folder)

    def discard(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            with contextlib.suppress(OSError):
                os.unlink(self._name)
