"""Reads the JSON lines that Pi prints in a headless turn."""

from collections.abc import Iterator

from onggi_common.agents.events import (
    Reader,
    message_events,
    tool_event,
    total,
)
from onggi_common.agents.lines import Record


class PiReader(Reader):
    def read(self, record: Record) -> Iterator[Record]:
        match record:
            case {"type": "session"}:
                self._set_conversation(record.get("id"))
            case {"type": "tool_execution_start"}:
                yield tool_event(record.get("toolName"), record.get("args"))
            # Other events repeat the message, and its usage with it.
            case {"type": "message_end", "message": {"role": "assistant", **message}}:
                self.tokens += total(message.get("usage"), "input", "output", "cacheWrite")
                reason = message.get("stopReason")
                self.error, self.finished = None, reason != "toolUse"
                yield from message_events(message.get("content"))
                if reason in ("error", "aborted", "length"):
                    yield self._fail(message.get("errorMessage"), f"the model stopped: {reason}")
            case {"type": "agent_end" | "agent_settled"}:
                self.finished = True
