"""Reads and writes JSON Lines as agents do. The last line may be half written."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from onggi_common.agents.bundles import AgentError

Record = dict[str, Any]


def parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def records(content: bytes) -> Iterator[Record]:
    """Yields each line's object. Like the agents, it skips lines that are not objects."""
    for line in io.BytesIO(content):
        if (record := parse(line)) is not None:
            yield record


def _dumped(value: object, sort_keys: bool = False) -> bytes:
    try:
        text = json.dumps(value, separators=(",", ":"), sort_keys=sort_keys, ensure_ascii=False)
    except RecursionError:
        raise AgentError("The conversation has an entry that is nested too deeply.") from None
    # Truncated text may end in half of a surrogate pair, which is written back as its JSON escape.
    return text.encode(errors="backslashreplace")


def encode(entries: Iterable[Record]) -> bytes:
    return b"".join(_dumped(each) + b"\n" for each in entries)


def fingerprint(value: object) -> str:
    return hashlib.sha256(_dumped(value, sort_keys=True)).hexdigest()[:32]


def text_of(content: object) -> str:
    """Returns the text of a message's content, which is a string or a list of blocks."""
    if isinstance(content, list):
        texts = (block.get("text") for block in content if isinstance(block, dict))
        return " ".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def title_of(text: str) -> str:
    """Makes a title from the text: short, on one line, and safe to print."""
    words = "".join(c if c.isprintable() else " " for c in text[:1000]).split()
    line = " ".join(words)
    return line if len(line) <= 60 else line[:59] + "…"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
