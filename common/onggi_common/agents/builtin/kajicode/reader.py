"""Reads the JSON lines that KajiCode prints in a headless turn."""

from collections.abc import Iterator

from onggi_common.agents import lines
from onggi_common.agents.events import Reader, message_events, tool_event, total
from onggi_common.agents.lines import Record


class KajiCodeReader(Reader):
    _HELD_CHARACTERS = 8000

    def __init__(self) -> None:
        super().__init__()
        self._text, self._streamed = "", False

    def read(self, record: Record) -> Iterator[Record]:
        if record.get("type") == "text":
            self._text += lines.text_of(record.get("delta"))
            self._streamed = True
            if len(self._text) < self._HELD_CHARACTERS:
                return
        if record.get("type") != "reasoning":
            yield from self.flush()
        match record.get("type"):
            case "run_start":
                self._set_conversation(record.get("sessionId"))
            case "tool_call":
                self._streamed = False
                yield tool_event(record.get("name"), record.get("args"))
            case "usage":
                parts = total(record, "promptTokens", "completionTokens")
                self.tokens += parts or total(record, "totalTokens")
            case "final" if not self._streamed:
                yield from message_events(record.get("text"))
            case "error":
                yield self._fail(record.get("message"))
            case "run_end":
                yield from self._end(record.get("status"))

    def _end(self, status: object) -> Iterator[Record]:
        self.finished = True
        if status == "success":
            self.error = None
        elif not self.error:
            yield self._fail(f"KajiCode ended as {status}")

    def flush(self) -> Iterator[Record]:
        text, self._text = self._text, ""
        return message_events(text)
