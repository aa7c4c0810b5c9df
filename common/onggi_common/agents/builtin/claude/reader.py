"""Reads the JSON lines that Claude Code prints in a headless turn."""

from collections.abc import Iterator

from onggi_common.agents.events import (
    Reader,
    message_events,
    tables,
    tool_event,
    total,
)
from onggi_common.agents.files import table
from onggi_common.agents.lines import Record


class ClaudeReader(Reader):
    _COUNTED = ("input_tokens", "output_tokens", "cache_creation_input_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._counted: dict[str, int] = {}  # Each block of a message repeats its usage.

    def read(self, record: Record) -> Iterator[Record]:
        self._set_conversation(record.get("session_id"))
        if record.get("type") == "assistant":
            message = table(record.get("message"))
            id, used = str(message.get("id")), total(message.get("usage"), *self._COUNTED)
            if used > (before := self._counted.get(id, 0)):
                self._counted[id] = used
                self.tokens += used - before
            if not record.get("error"):  # The result record repeats an error.
                yield from message_events(message.get("content"))
            for block in tables(message.get("content")):
                if block.get("type") == "tool_use":
                    self.commands += block.get("name") == "Bash"
                    yield tool_event(block.get("name"), block.get("input"))
        elif record.get("type") == "result":
            self.tokens = max(self.tokens, total(record.get("usage"), *self._COUNTED))
            self.error, self.finished = None, True
            for denial in tables(record.get("permission_denials")):
                self.blocked += denial.get("tool_name") == "Bash"
                text = f"{denial.get('tool_name')} needed permission, which --yolo gives"
                yield {"type": "error", "text": text}
            if record.get("is_error") or record.get("subtype") != "success":
                errors = record.get("errors")  # These replace the result, unless the model refused.
                causes = errors if isinstance(errors, list) else []
                yield self._fail(record.get("result"), *causes, record.get("subtype"))
