"""The base of the readers that parse what an agent prints in one headless turn.

A reader yields the run's events, counts tokens, and tells how the turn ended. An exit code is not
enough for that, since some agents exit 0 when their model refused them. We count the tokens that
the model read for the first time or wrote. Cached tokens only repeat the history, so they do not
count.
"""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator

from onggi_common.agents import lines
from onggi_common.agents.bundles import AgentError, checked_id
from onggi_common.agents.files import table
from onggi_common.agents.lines import Record

_MAX_COUNT = 10**9
SUMMARY_CHARACTERS = 300
_SUMMARY_ARGUMENTS = ("command", "cmd", "path", "file_path", "filePath", "pattern", "url", "query")


class Reader(ABC):
    def __init__(self) -> None:
        self.conversation: str | None = None
        self.tokens = 0
        self.error: str | None = None  # The last error, unless the agent recovered from it.
        self.finished = False
        self.commands = self.blocked = 0  # A blocked command was refused or killed.

    @abstractmethod
    def read(self, record: Record) -> Iterator[Record]:
        """Yields the run's events for one record from the agent, which may have any shape."""

    def flush(self) -> Iterator[Record]:
        """Yields the events that were held back in case more would follow."""
        return iter(())

    def _set_conversation(self, id: object) -> None:
        if isinstance(id, str) and not self.conversation:
            with contextlib.suppress(AgentError):
                self.conversation = checked_id(id)

    def _fail(self, *causes: object) -> Record:
        known = (cause for cause in causes if cause and isinstance(cause, str))
        self.error = next(known, "the agent reported an error")
        return {"type": "error", "text": self.error}


def total(usage: object, *names: str) -> int:
    """Adds up these counts of tokens, ignoring any that is missing or implausible."""
    counts = (table(usage).get(name) for name in names)
    return sum(each for each in counts if type(each) is int and 0 < each < _MAX_COUNT)


def message_events(content: object) -> Iterator[Record]:
    if (text := lines.text_of(content)).strip():
        yield {"type": "message", "text": text}


def tool_event(name: object, arguments: object) -> Record:
    candidates = (table(arguments).get(each) for each in _SUMMARY_ARGUMENTS)
    summary = next((each for each in candidates if isinstance(each, str)), None)
    summary = summary or (json.dumps(arguments, ensure_ascii=False) if arguments else "")
    name = name if isinstance(name, str) else "tool"
    return {"type": "tool", "name": name[:100], "summary": summary[:SUMMARY_CHARACTERS]}


def tables(value: object) -> list[Record]:
    return list(map(table, value)) if isinstance(value, list) else []
