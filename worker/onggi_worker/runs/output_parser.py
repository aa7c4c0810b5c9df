"""Turns what a program prints, in chunks of any size, into events, in bounded memory."""

import codecs
from collections.abc import Iterator

from onggi_common.agents import lines
from onggi_common.agents.events import Reader
from onggi_common.channel.framing import Message
from onggi_common.channel.lines import Lines, Overlong
from onggi_worker.runs.log import MAX_TEXT_CHARACTERS

MAX_LINE_BYTES = 16 * 2**20
_HEAD_BYTES, _TAIL_BYTES = 2_000, 10_000


class OutputParser:
    """Parses one turn's output.

    With a reader, stdout holds the agent's JSON lines. Everything else is plain output.
    """

    def __init__(self, reader: Reader | None) -> None:
        self._reader = reader
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {stream: decoder("replace") for stream in ("stdout", "stderr")}
        self._lines = Lines(MAX_LINE_BYTES)
        self._stderr_tail = ""

    def feed(self, stream: str, chunk: bytes) -> Iterator[Message]:
        if not self._reader or stream == "stderr":
            yield from self._plain(stream, chunk)
        else:
            for line in self._lines.take(chunk):
                yield from self._read(self._reader, line)

    def finish(self) -> Iterator[Message]:
        if self._reader:
            yield from self.feed("stdout", b"\n")  # The last line may lack its newline.
            yield from self._reader.flush()
        for stream in self._decoders:
            yield from self._plain(stream, b"", final=True)

    def last_error_line(self) -> str:
        return self._stderr_tail.strip().rpartition("\n")[2]

    def _read(self, reader: Reader, line: bytes | Overlong) -> Iterator[Message]:
        if isinstance(line, Overlong):
            yield {"type": "error", "text": f"skipped an event of over {MAX_LINE_BYTES >> 20} MiB"}
        elif (record := lines.parse(line)) is not None:
            yield from reader.read(record)
        elif line.strip():
            yield from self._plain("stdout", line + b"\n")

    def _plain(self, stream: str, chunk: bytes, final: bool = False) -> Iterator[Message]:
        text = self._decoders[stream].decode(chunk, final)
        if stream == "stderr":
            self._stderr_tail = (self._stderr_tail + text)[-300:]
        for start in range(0, len(text), MAX_TEXT_CHARACTERS):
            piece = text[start : start + MAX_TEXT_CHARACTERS]
            yield {"type": "output", "stream": stream, "text": piece}


class Excerpt:
    """Keeps the start and end of a check's output, which hold the first error and the summary."""

    def __init__(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    def feed(self, _stream: str, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - _HEAD_BYTES - _TAIL_BYTES) > 0:
            del self._kept[_HEAD_BYTES : _HEAD_BYTES + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = b"\n[%d bytes left out]\n" % self._dropped if self._dropped else b""
        content = self._kept[:_HEAD_BYTES] + gap + self._kept[_HEAD_BYTES:]
        return content.replace(b"\0", b"").decode(errors="replace")
