"""JSON Lines, as agents write them: the last line may be half written."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

Record = dict[str, Any]


def parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def records(content: bytes) -> Iterator[Record]:
    """Skips the lines that are not objects, as the agents do."""
    for line in io.BytesIO(content):
        if (record := parse(line)) is not None:
            yield record


def encode(entries: Iterable[Record]) -> bytes:
    return b"".join(json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in entries)


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def text_of(content: object) -> str:
    """Of a message's content, which is text or a list of blocks."""
    if isinstance(content, list):
        texts = (block.get("text") for block in content if isinstance(block, dict))
        return " ".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def title_of(text: str) -> str:
    """Short, on one line, and safe to print."""
    words = "".join(c if c.isprintable() else " " for c in text[:1000]).split()
    line = " ".join(words)
    return line if len(line) <= 60 else line[:59] + "…"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
