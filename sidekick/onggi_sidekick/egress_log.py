"""The record of decisions: JSON lines in two files, the older of which is dropped in turn.

Entries that a full disk will not take wait in memory, so traffic never depends on the disk.
"""

import contextlib
import json
import time
from collections import deque
from pathlib import Path

from onggi_common.channel.framing import Message
from onggi_sidekick.decision import Reason

MAX_ENTRIES = 5000
FILE_BYTES = 2 * 2**20  # holds MAX_ENTRIES with the longest names
_WAITING_ENTRIES = 1000


class EgressLog:
    def __init__(self, directory: Path) -> None:
        self._current = directory / "log.v1.jsonl"
        self._previous = directory / "log-previous.v1.jsonl"
        self._waiting: deque[bytes] = deque(maxlen=_WAITING_ENTRIES)

    def record(self, host: str, port: int, reason: Reason) -> None:
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "host": host,
            "port": port,
            "allowed": reason.allowed,
            "reason": reason,
        }
        self._waiting.append(json.dumps(entry, separators=(",", ":")).encode())
        with contextlib.suppress(OSError):
            self._flush()

    def newest(self, limit: int) -> list[Message]:
        """Oldest first."""
        lines: deque[bytes] = deque(maxlen=min(limit, MAX_ENTRIES))
        for path in (self._previous, self._current):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                lines.extend(line for line in file if line.rstrip().endswith(b"}"))
        lines.extend(self._waiting)
        entries = []
        for line in lines:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def _flush(self) -> None:
        with self._current.open("ab", buffering=0) as file:
            while self._waiting:
                # The newline comes first, so that a torn line cannot spoil the next one.
                line = b"\n" + self._waiting[0]
                if file.write(line) != len(line):
                    break
                self._waiting.popleft()
            if file.tell() >= FILE_BYTES:
                self._current.replace(self._previous)
