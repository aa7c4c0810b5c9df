"""A stored snapshot is one file: a head, the sandbox's tar and zstd stream, and a seal.

The head holds the format's version and the metadata. The seal holds the length and SHA-256 of all
that precedes it. Both are frames that zstd skips, so `tar --zstd -xf` opens a snapshot. The
controller never decompresses one: only a sandbox parses what a sandbox wrote.
"""

import hashlib
import json
import struct
from dataclasses import dataclass
from typing import Any

from onggi_controller.errors import RefusedError

FORMAT = 2  # In format 2, a later entry of the stream may amend an earlier one.
MAX_METADATA_BYTES = 4 * 2**20

_SKIPPED = b"\x50\x2a\x4d\x18"
_NAME, _SEALED = b"onggi-snapshot", b"onggi-seal"
# Every format starts like this: frame marker, frame length, name, version.
_HEAD = struct.Struct(f"<4sI{len(_NAME)}sH")
_SEAL = struct.Struct(f"<4sI{len(_SEALED)}sQ32s")
_FRAME_START = 8


class DamagedSnapshotError(RefusedError):
    """These bytes cannot be restored, and trying again will not help."""

    status = 422


@dataclass(frozen=True)
class Manifest:
    format: int
    sha256: str  # of all but the seal
    size: int  # of the whole file
    metadata: dict[str, Any]


class Sealer:
    """Makes a snapshot: write `head`, each chunk that was given to `add`, and then `seal()`."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        text = json.dumps(metadata, separators=(",", ":")).encode()
        if len(text) > MAX_METADATA_BYTES:
            raise RefusedError("the workspace's template and sessions take more than 4 MiB")
        length = _HEAD.size - _FRAME_START + len(text)
        self.head = _HEAD.pack(_SKIPPED, length, _NAME, FORMAT) + text
        self._metadata = metadata
        self._digest, self._size = hashlib.sha256(self.head), len(self.head)

    def add(self, chunk: bytes) -> None:
        self._digest.update(chunk)
        self._size += len(chunk)

    def seal(self) -> bytes:
        length = _SEAL.size - _FRAME_START
        return _SEAL.pack(_SKIPPED, length, _SEALED, self._size, self._digest.digest())

    def manifest(self) -> Manifest:
        return Manifest(FORMAT, self._digest.hexdigest(), self._size + _SEAL.size, self._metadata)


class Checker:
    """Reads a snapshot in chunks of any size. Nothing in it is verified until `finish` returns."""

    def __init__(self) -> None:
        self._held = bytearray()  # the head until it is whole, and then what may be the seal
        self.metadata: dict[str, Any] | None = None
        self._format = 0
        self._digest, self._size = hashlib.sha256(), 0

    def add(self, chunk: bytes) -> bytes:
        """Returns the next part of the tar and zstd stream."""
        self._held += chunk
        if self.metadata is None and not self._read_head():
            return b""
        return self._take(max(0, len(self._held) - _SEAL.size))

    def finish(self) -> Manifest:
        if self.metadata is None or len(self._held) < _SEAL.size:
            raise DamagedSnapshotError("the snapshot is cut short: it ends before its files begin")
        marker, length, name, size, digest = _SEAL.unpack(self._held)
        if (marker, length, name) != (_SKIPPED, _SEAL.size - _FRAME_START, _SEALED):
            raise DamagedSnapshotError(
                "the snapshot is cut short or damaged: it does not end with its checksum"
            )
        if size != self._size:
            raise DamagedSnapshotError(
                f"the snapshot is damaged: it holds {self._size} bytes where {size} were written"
            )
        if digest != self._digest.digest():
            raise DamagedSnapshotError("the snapshot is damaged: its checksum does not match")
        return Manifest(self._format, digest.hex(), size + _SEAL.size, self.metadata)

    def _take(self, count: int) -> bytes:
        taken = bytes(self._held[:count])
        del self._held[:count]
        self._digest.update(taken)
        self._size += count
        return taken

    def _read_head(self) -> bool:
        if len(self._held) < _HEAD.size:
            return False
        marker, length, name, version = _HEAD.unpack_from(self._held)
        if (marker, name) != (_SKIPPED, _NAME) or not version:
            raise DamagedSnapshotError("this is not an Onggi snapshot, or its start is damaged")
        if version > FORMAT:
            raise DamagedSnapshotError(
                f"the snapshot has format {version}, and this server reads up to {FORMAT}; "
                "upgrade the server"
            )
        end = _FRAME_START + length
        if end > _HEAD.size + MAX_METADATA_BYTES:
            raise DamagedSnapshotError("the snapshot is damaged: its metadata claims over 4 MiB")
        if len(self._held) < end:
            return False
        try:
            metadata = json.loads(self._take(end)[_HEAD.size :])
        except (ValueError, RecursionError):
            metadata = None
        if not isinstance(metadata, dict):
            raise DamagedSnapshotError("the snapshot is damaged: its metadata is no JSON object")
        self.metadata, self._format = metadata, version
        return True
