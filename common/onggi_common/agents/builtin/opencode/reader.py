"""Reads the JSON lines that OpenCode prints in a headless turn."""

from collections.abc import Iterator

from onggi_common.agents.events import (
    Reader,
    message_events,
    tool_event,
    total,
)
from onggi_common.agents.files import table
from onggi_common.agents.lines import Record


class OpenCodeReader(Reader):
    def read(self, record: Record) -> Iterator[Record]:
        self._set_conversation(record.get("sessionID"))
        part = table(record.get("part"))
        match record.get("type"):
            case "text":
                yield from message_events(part.get("text"))
            case "tool_use":
                state = table(part.get("state"))
                if part.get("tool") == "bash":
                    self.commands += 1
                    self.blocked += state.get("status") == "error"
                yield tool_event(part.get("tool"), state.get("input"))
            case "step_finish":
                used = table(part.get("tokens"))
                self.tokens += total(used, "input", "output", "reasoning")
                self.tokens += total(used.get("cache"), "write")
                self.finished = part.get("reason") != "tool-calls"
            case "error":
                error = table(record.get("error"))
                yield self._fail(table(error.get("data")).get("message"), error.get("name"))
