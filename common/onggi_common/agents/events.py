"""The base of the readers that parse what an agent prints in one headless turn.

A reader yields the run's events, counts tokens, and tells how the turn ended. An exit code is not
enough for that, since some agents exit 0 when their model refused them. We count the tokens that
the model read for the first time or wrote. Cached tokens only repeat the history, so they do not
count.
"""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from onggi_common.agents import lines
from onggi_common.agents.bundles import AgentError, checked_id
from onggi_common.agents.files import table
from onggi_common.agents.lines import Record

_MAX_COUNT = 10**9
_SUMMARY_CHARACTERS = 300
_TELLING_ARGUMENTS = ("command", "cmd", "path", "file_path", "filePath", "pattern", "url", "query")


class Reader(ABC):
    def __init__(self) -> None:
        self.conversation: str | None = None
        self.tokens = 0
        self.error: str | None = None  # The last error, unless the agent recovered from it.
        self.finished = False
        self.commands = self.thwarted = 0  # A blocked command was refused or killed.

    @abstractmethod
    def read(self, record: Record) -> Iterator[Record]:
        """Yields the run's events for one record from the agent, which may have any shape."""

    def flush(self) -> Iterator[Record]:
        """Yields the events that were held back in case more would follow."""
        return iter(())

    def _name(self, id: object) -> None:
        if isinstance(id, str) and not self.conversation:
            with contextlib.suppress(AgentError):
                self.conversation = checked_id(id)

    def _fail(self, *causes: object) -> Record:
        known = (cause for cause in causes if cause and isinstance(cause, str))
        self.error = next(known, "the agent reported an error")
        return {"type": "error", "text": self.error}


def total(usage: object, *names: str) -> int:
    counts = (table(usage).get(name) for name in names)
    return sum(each for each in counts if type(each) is int and 0 < each < _MAX_COUNT)


def _said(content: object) -> Iterator[Record]:
    if (text := lines.text_of(content)).strip():
        yield {"type": "message", "text": text}


def _tool(name: object, arguments: object) -> Record:
    telling = (table(arguments).get(each) for each in _TELLING_ARGUMENTS)
    summary = next((each for each in telling if isinstance(each, str)), None)
    summary = summary or (json.dumps(arguments, ensure_ascii=False) if arguments else "")
    name = name if isinstance(name, str) else "tool"
    return {"type": "tool", "name": name[:100], "summary": summary[:_SUMMARY_CHARACTERS]}


def _tables(value: object) -> list[Record]:
    return list(map(table, value)) if isinstance(value, list) else []


class PiReader(Reader):
    def read(self, record: Record) -> Iterator[Record]:
        match record:
            case {"type": "session"}:
                self._name(record.get("id"))
            case {"type": "tool_execution_start"}:
                yield _tool(record.get("toolName"), record.get("args"))
            # Other events repeat the message, and its usage with it.
            case {"type": "message_end", "message": {"role": "assistant", **message}}:
                self.tokens += total(message.get("usage"), "input", "output", "cacheWrite")
                reason = message.get("stopReason")
                self.error, self.finished = None, reason != "toolUse"
                yield from _said(message.get("content"))
                if reason in ("error", "aborted", "length"):
                    yield self._fail(message.get("errorMessage"), f"the model stopped: {reason}")
            case {"type": "agent_end" | "agent_settled"}:
                self.finished = True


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
                self._name(record.get("sessionId"))
            case "tool_call":
                self._streamed = False
                yield _tool(record.get("name"), record.get("args"))
            case "usage":
                parts = total(record, "promptTokens", "completionTokens")
                self.tokens += parts or total(record, "totalTokens")
            case "final" if not self._streamed:
                yield from _said(record.get("text"))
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
        return _said(text)


class ClaudeReader(Reader):
    _COUNTED = ("input_tokens", "output_tokens", "cache_creation_input_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._counted: dict[str, int] = {}  # Each block of a message repeats its usage.

    def read(self, record: Record) -> Iterator[Record]:
        self._name(record.get("session_id"))
        if record.get("type") == "assistant":
            message = table(record.get("message"))
            id, used = str(message.get("id")), total(message.get("usage"), *self._COUNTED)
            if used > (before := self._counted.get(id, 0)):
                self._counted[id] = used
                self.tokens += used - before
            if not record.get("error"):  # The result record repeats an error.
                yield from _said(message.get("content"))
            for block in _tables(message.get("content")):
                if block.get("type") == "tool_use":
                    self.commands += block.get("name") == "Bash"
                    yield _tool(block.get("name"), block.get("input"))
        elif record.get("type") == "result":
            self.tokens = max(self.tokens, total(record.get("usage"), *self._COUNTED))
            self.error, self.finished = None, True
            for denial in _tables(record.get("permission_denials")):
                self.thwarted += denial.get("tool_name") == "Bash"
                text = f"{denial.get('tool_name')} needed permission, which --yolo gives"
                yield {"type": "error", "text": text}
            if record.get("is_error") or record.get("subtype") != "success":
                errors = record.get("errors")  # These replace the result, unless the model refused.
                causes = errors if isinstance(errors, list) else []
                yield self._fail(record.get("result"), *causes, record.get("subtype"))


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
                self._name(record.get("thread_id"))
            case "item.completed", "agent_message":
                yield from _said(item.get("text"))
            case ("item.started", "command_execution") | ("item.completed", "web_search"):
                yield _tool(item["type"], item)
            case "item.completed", "command_execution":
                yield from self._count_command(item)
            case "item.started", "mcp_tool_call":
                yield _tool(item.get("tool"), item.get("arguments"))
            case "item.completed", "file_change":
                yield from (_tool("edit", change) for change in _tables(item.get("changes")))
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
        if cause := self._thwarting(item):
            self.thwarted += 1
            yield {"type": "error", "text": cause}

    @staticmethod
    def _thwarting(item: Record) -> str | None:
        """Returns why a command was blocked, or None if it exited by itself, with any code."""
        code, output = item.get("exit_code"), lines.text_of(item.get("aggregated_output"))
        if item.get("status") not in ("failed", "declined"):
            return None
        if not isinstance(code, int) or code < 0:
            return "the command did not run, as when it needs a permission, which --yolo gives"
        if output.startswith("bwrap: "):
            return f"Codex could not start its own sandbox: {output.strip()[:_SUMMARY_CHARACTERS]}"
        # Git answers wrong arguments with 129, and a pipe into `head` can end with 141.
        was_killed = 129 < code < 160 and code != 141
        return f"the command was killed by signal {code - 128}" if was_killed else None


class OpenCodeReader(Reader):
    def read(self, record: Record) -> Iterator[Record]:
        self._name(record.get("sessionID"))
        part = table(record.get("part"))
        match record.get("type"):
            case "text":
                yield from _said(part.get("text"))
            case "tool_use":
                state = table(part.get("state"))
                if part.get("tool") == "bash":
                    self.commands += 1
                    self.thwarted += state.get("status") == "error"
                yield _tool(part.get("tool"), state.get("input"))
            case "step_finish":
                used = table(part.get("tokens"))
                self.tokens += total(used, "input", "output", "reasoning")
                self.tokens += total(used.get("cache"), "write")
                self.finished = part.get("reason") != "tool-calls"
            case "error":
                error = table(record.get("error"))
                yield self._fail(table(error.get("data")).get("message"), error.get("name"))
