"""The log of egress decisions: JSON lines in a current file and a previous one, which rotate.

When the disk is full, entries wait in memory, so traffic never depends on the disk. Each entry has
a unique `mark`. The controller passes the last mark that it stored, to get only later entries.
"""

import asyncio
import contextlib
import itertools
import json
import os
import time
from collections import deque
from pathlib import Path

from onggi_common.channel.framing import Message
from onggi_sidekick.policy.decision import Reason

MAX_ENTRIES = 5000
FILE_BYTES = 2 * 2**20  # This holds MAX_ENTRIES, even with the longest host names.
_WAITING_ENTRIES = 1000
_RECENT_ENTRIES = 200
_encode = json.JSONEncoder(separators=(",", ":")).encode


class EgressLog:
    def __init__(self, directory: Path) -> None:
        self._current = directory / "log.v1.jsonl"
        self._previous = directory / "log-previous.v1.jsonl"
        self._waiting: deque[bytes] = deque(maxlen=_WAITING_ENTRIES)
        # A reader that keeps up is served from here, without reading the files.
        self._recent: deque[Message] = deque(maxlen=_RECENT_ENTRIES)
        self._marks = map(f"{os.urandom(6).hex()}-{{:x}}".format, itertools.count())
        self._grown = asyncio.Event()
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._flush()  # Open the file now, while a descriptor is sure to be free.

    def record(self, host: str, port: int, reason: Reason) -> None:
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "host": host,
            "port": port,
            "allowed": reason.allowed,
            "reason": reason,
            "mark": next(self._marks),
        }
        self._recent.append(entry)
        self._grown.set()
        self._waiting.append(_encode(entry).encode())
        with contextlib.suppress(OSError):
            self._flush()

    async def entries_after(self, limit: int, after: str, seconds: float) -> list[Message]:
        """Returns the entries after the mark `after`, or all of them if that mark is unknown.

        If there are none, it waits up to `seconds` for one.
        """
        if not (entries := self._following(limit, after)):
            self._grown.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._grown.wait()
                entries = self._following(limit, after)
        return entries

    def _following(self, limit: int, after: str) -> list[Message]:
        near = any(entry["mark"] == after for entry in self._recent)
        entries = self._recent if near else self.newest(limit)
        later = itertools.takewhile(lambda entry: entry["mark"] != after, reversed(entries))
        return list(itertools.islice(later, limit))[::-1]

    def newest(self, limit: int) -> list[Message]:
        """Returns the last `limit` entries, oldest first."""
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
        if (file := self._file) is None:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            file = self._file = os.open(self._current, flags, 0o666)
        while self._waiting:
            # The newline comes first, so that a torn line cannot spoil the next one.
            line = b"\n" + self._waiting[0]
            if os.write(file, line) != len(line):
                break
            self._waiting.popleft()
        if os.lseek(file, 0, os.SEEK_END) >= FILE_BYTES:
            self._file = None
            os.close(file)
            self._current.replace(self._previous)
