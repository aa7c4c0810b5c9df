"""Applies an image's layers, which are untrusted tar streams, to a folder.

Every path is resolved as if the folder were `/`, so no link leads out of it. All files become the
sandbox user's, and none keeps a set-id bit.
"""

import contextlib
import gzip
import io
import lzma
import os
import shutil
import stat
import tarfile
import zlib
from typing import IO, cast

import zstandard

from onggi_worker.snapshots.folders import remove

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40
_MAX_ENTRIES = 2_000_000
_BLOCK_BYTES = 4096
_CHUNK_BYTES = 2**20


class ImageError(Exception):
    """The image cannot be used. The text is for the workspace's owner, and follows its name."""


def too_large(max_bytes: int) -> ImageError:
    return ImageError(
        f"it is larger than {max_bytes / 2**20:,.0f} MiB (the server's ONGGI_IMAGE_MAX_SIZE)"
    )


def resolve(root: str, path: str) -> str:
    """Follows the path's links without leaving the root. Its last parts need not exist."""
    found: list[str] = []
    pending, links = path.split("/")[::-1], 0
    while pending:
        if (name := pending.pop()) == "..":
            del found[-1:]
        elif name not in ("", "."):
            if not os.path.islink(place := "/".join((root, *found, name))):
                found.append(name)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise ImageError(f"its links go in a circle at {path[:200]!r}")
            target = os.readlink(place)
            pending += target.split("/")[::-1]
            found = [] if target.startswith("/") else found
    return "/".join((root, *found))


class Layers:
    def __init__(self, root: str, max_bytes: int) -> None:
        self._root, self._max_bytes = root, max_bytes
        self._bytes = self._entries = 0
        self._folders: dict[str, str] = {}  # Those that were resolved since the last removal.
        self._written: set[str] = set()  # A whiteout hides only what earlier layers hold.

    def apply(self, source: io.BufferedReader) -> None:
        self._written.clear()
        self._folders.clear()
        name = ""
        try:
            with tarfile.open(fileobj=_decompressed(source), mode="r|") as archive:
                while member := archive.next():
                    name = member.name
                    self._count(member)
                    self._add(archive, member)
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ImageError(f"it holds a damaged archive ({error})") from error
        except (OSError, ValueError, OverflowError, RecursionError, zstandard.ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ImageError(f"its file {name[:200]!r} cannot be unpacked: {cause}") from error

    def _count(self, member: tarfile.TarInfo) -> None:
        self._bytes += max(member.size, _BLOCK_BYTES)
        self._entries += 1
        if self._bytes > self._max_bytes:
            raise too_large(self._max_bytes)
        if self._entries > _MAX_ENTRIES:
            raise ImageError(f"it holds over {_MAX_ENTRIES:,} files")

    def _place(self, name: str) -> str:
        """Makes the entry's folder, and gives its path. A link of that name is not followed."""
        folder, last = os.path.split(os.path.normpath(f"/{name}"))
        if folder not in self._folders:
            os.makedirs(resolved := resolve(self._root, folder), 0o755, exist_ok=True)
            self._folders[folder] = resolved
            while resolved != self._root:
                self._written.add(resolved)
                resolved = os.path.dirname(resolved)
        return f"{self._folders[folder]}/{last}"

    def _add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        folder, name = os.path.split(path := self._place(member.name))
        if name == _OPAQUE:
            self._clear(folder)
        elif name.startswith(_WHITEOUT):
            hidden = name.removeprefix(_WHITEOUT)
            if hidden not in ("", ".", "..") and f"{folder}/{hidden}" not in self._written:
                self._remove(f"{folder}/{hidden}")
        elif name:
            self._written.add(path)
            self._write(archive, member, path)

    def _write(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if not (stat.S_ISDIR(os.lstat(path).st_mode) and member.isdir()):
                self._remove(path)
        if member.isdir():
            os.makedirs(path, exist_ok=True)
            os.chmod(path, member.mode & 0o777 | 0o700)
        elif member.issym():
            os.symlink(member.linkname, path)
        elif member.islnk():
            os.link(self._place(member.linkname), path, follow_symlinks=False)
        elif member.isreg():
            with open(path, "xb", buffering=0) as file:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file, _CHUNK_BYTES)
            os.chmod(path, member.mode & 0o777 | 0o600)
            os.utime(path, (member.mtime, member.mtime))

    def _clear(self, folder: str) -> None:
        for each in list(os.scandir(folder)):
            if each.path not in self._written:
                self._remove(each.path)
            elif each.is_dir(follow_symlinks=False):
                self._clear(each.path)

    def _remove(self, path: str) -> None:
        self._folders.clear()
        remove(path)


def _decompressed(source: io.BufferedReader) -> IO[bytes]:
    """`tarfile` would do this too, but it lacks zstd and inflates each block whole."""
    start = source.peek(6)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(source))
    if start.startswith(b"\xfd7zXZ"):
        return cast(IO[bytes], lzma.open(source))
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
    return source
