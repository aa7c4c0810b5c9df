"""Reads the JSON lines that Codex prints in a headless turn."""

from collections.abc import Callable, Iterator

from onggi_common.agents import lines
from onggi_common.agents.events import (
    SUMMARY_CHARACTERS,
    Reader,
    message_events,
    tables,
    tool_event,
    total,
)
from onggi_common.agents.files import table
from onggi_common.agents.lines import Record


class CodexReader(Reader):
    def __init__(self, before: int = 0, saved: Callable[[str], int] = lambda _: 0) -> None:
        """Codex reports a conversation's running total of tokens, which starts at `before`.

        It prints the total only when a turn succeeds. Until then, `saved` reads it from the
        conversation.
        """
        super().__init__()
        self._before, self._saved = before, saved

    @staticmethod
    def counted(usage: object) -> int:
        return total(usage, "input_tokens", "output_tokens") - total(usage, "cached_input_tokens")

    def read(self, record: Record) -> Iterator[Record]:
        saved = self._saved(self.conversation) if self.conversation else 0
        used = max(saved, self.counted(record.get("usage")))
        self.tokens = max(self.tokens, used - self._before)
        item = table(record.get("item"))
        match record.get("type"), item.get("type"):
            case "thread.started", _:
                self._set_conversation(record.get("thread_id"))
            case "item.completed", "agent_message":
                yield from message_events(item.get("text"))
            case ("item.started", "command_execution") | ("item.completed", "web_search"):
                yield tool_event(item["type"], item)
            case "item.completed", "command_execution":
                yield from self._count_command(item)
            case "item.started", "mcp_tool_call":
                yield tool_event(item.get("tool"), item.get("arguments"))
            case "item.completed", "file_change":
                yield from (tool_event("edit", change) for change in tables(item.get("changes")))
            case "error", _:
                yield self._fail(record.get("message"))
            case "turn.failed", _:
                yield from self._give_up(table(record.get("error")).get("message"))
            case "turn.completed", _:
                self.error, self.finished = None, True

    def _give_up(self, cause: object) -> Iterator[Record]:
        told, self.finished = self.error, True
        event = self._fail(cause)
        if self.error != told:
            yield event

    def _count_command(self, item: Record) -> Iterator[Record]:
        self.commands += 1
        if cause := self._blocking_cause(item):
            self.blocked += 1
            yield {"type": "error", "text": cause}

    @staticmethod
    def _blocking_cause(item: Record) -> str | None:
        """Returns why a command was blocked, or None if it exited by itself, with any code."""
        code, output = item.get("exit_code"), lines.text_of(item.get("aggregated_output"))
        if item.get("status") not in ("failed", "declined"):
            return None
        if not isinstance(code, int) or code < 0:
            return "the command did not run, as when it needs a permission, which --yolo gives"
        if output.startswith("bwrap: "):
            return f"Codex could not start its own sandbox: {output.strip()[:SUMMARY_CHARACTERS]}"
        # Git answers wrong arguments with 129, and a pipe into `head` can end with 141.
        was_killed = 129 < code < 160 and code != 141
        return f"the command was killed by signal {code - 128}" if was_killed else None
