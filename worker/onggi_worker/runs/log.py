"""A run's event log: a file of JSON lines, and an index of where each line ends.

An event exists only once it is in the index, so a crash or a full disk leaves no partial event.
"""

import json
import os
import struct
import time
from pathlib import Path

from onggi_common.channel.framing import Message

MAX_TEXT_CHARACTERS = 16_000
MAX_BYTES = 32 * 2**20
_BATCH_EVENTS, _BATCH_BYTES = 500, 2**20
_SHORT_CHARACTERS = 500
_ALWAYS_KEPT = ("turn_started", "notice", "check", "turn_ended", "status")
_END = struct.Struct("!Q")


def shortened(text: str, characters: int) -> str:
    """Truncates text, and replaces NULs and lone surrogates, which stores and arguments reject."""
    text = text if len(text) <= characters else text[: characters - 1] + "…"
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


class Log:
    def __init__(self, folder: Path) -> None:
        self._lines, self._index = folder / "events.jsonl", folder / "events.index"

    def create(self) -> None:
        self._lines.touch()
        self._index.touch()

    def __len__(self) -> int:
        return self._index.stat().st_size // _END.size

    def append(self, turn: int, event: Message) -> None:
        full = (size := self._start(len(self))) >= MAX_BYTES
        if full and event["type"] not in _ALWAYS_KEPT:
            return
        limit = _SHORT_CHARACTERS if full else MAX_TEXT_CHARACTERS
        fields = {k: shortened(v, limit) if isinstance(v, str) else v for k, v in event.items()}
        if self._write(turn, fields, size) >= MAX_BYTES and not full:
            text = f"the log is at its limit of {MAX_BYTES >> 20} MiB; only turns and checks follow"
            self._write(turn, {"type": "error", "text": text}, self._start(len(self)))

    def read(self, offset: int) -> list[Message]:
        events: list[Message] = []
        wanted = min(len(self) - offset, _BATCH_EVENTS)
        if wanted > 0:
            with self._lines.open("rb") as file:
                start = file.seek(self._start(offset))
                while len(events) < wanted and file.tell() - start < _BATCH_BYTES:
                    events.append(json.loads(file.readline()))
        return events

    def _start(self, offset: int) -> int:
        if not offset:
            return 0
        with self._index.open("rb", 0) as index:
            return int(
                _END.unpack(os.pread(index.fileno(), _END.size, (offset - 1) * _END.size))[0]
            )

    def _write(self, turn: int, fields: Message, start: int) -> int:
        offset = len(self)
        line = json.dumps({"offset": offset, "time": time.time(), "turn": turn} | fields) + "\n"
        end = start + len(line)
        for path, position, content in (
            (self._lines, start, line.encode()),
            (self._index, offset * _END.size, _END.pack(end)),
        ):
            with path.open("r+b") as file:
                file.seek(position)
                file.write(content)
        return end
