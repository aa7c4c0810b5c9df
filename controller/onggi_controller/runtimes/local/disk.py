"""Tells when the disk that holds the volumes is so low that the trash must be purged."""

import os
from pathlib import Path

# The store needs this much, even where the operator has turned the reserve off.
_LEAST_BYTES = 8 * 2**20
_INODE_RESERVE = 0.05  # where a sidekick begins to stop a workspace that takes more


class DiskGauge:
    def __init__(self, state: Path, reserve_bytes: int) -> None:
        self._state, self._reserve_bytes = state, reserve_bytes
        self._free = 0

    def is_low(self) -> bool:
        """Assumes that the last drop repeats, so the trash goes before a fast writer is stopped."""
        disk = os.statvfs(self._state)
        before, self._free = self._free, disk.f_bavail * disk.f_frsize
        fall = min(max(before - self._free, 0), self._reserve_bytes)
        if self._free - fall < max(self._reserve_bytes, _LEAST_BYTES):
            return True
        return bool(self._reserve_bytes) and disk.f_favail < disk.f_files * _INODE_RESERVE
