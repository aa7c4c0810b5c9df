"""Pi's session file, which Kimchi also uses: a header, then a tree whose leaf is the last entry."""

import os
from collections.abc import Iterable

from onggi_common.agents import lines
from onggi_common.agents.bundles import AgentError, Bundle
from onggi_common.agents.files import only, table
from onggi_common.agents.lines import Record

FILE = "session.jsonl"
Model = tuple[str, str]  # A provider, and one of its models.

_NOTE = "onggi.note"
_SPOKEN = ("message", "custom_message", "compaction", "branch_summary")
_PASSIVE = (
    "model_change",
    "thinking_level_change",
    "usage",
    "label",
    "session_info",
    "context_edit",
)


def read(bundle: Bundle) -> tuple[Record, list[Record]]:
    header, *entries = list(lines.records(bundle.files.get(FILE, b""))) or [{}]
    if set(bundle.files) != {FILE} or not is_header(header) or header["id"] != bundle.id:
        raise AgentError(f"The file of conversation {bundle.id} is empty or damaged.")
    return header, [entry for entry in entries if entry.get("type") != "session"]


def pack(agent: str, header: Record, entries: list[Record]) -> Bundle:
    return Bundle(agent, header["id"], {FILE: lines.encode([header, *entries])})


def is_header(record: Record) -> bool:
    return record.get("type") == "session" and isinstance(record.get("id"), str)


def _role(entry: Record) -> object:
    return table(entry.get("message")).get("role") if entry.get("type") == "message" else None


def is_message(entry: Record) -> bool:
    """Whether this is a message. Our note is not, nor is the system prompt, which is local."""
    return entry.get("type") in _SPOKEN and _role(entry) != "system" and not _is_note(entry)


def _is_note(entry: Record) -> bool:
    return entry.get("type") == "custom_message" and entry.get("customType") == _NOTE


def fingerprints(entries: list[Record]) -> list[str]:
    parts = ("type", "message", "content", "summary")
    return [lines.fingerprint(only(entry, parts)) for entry in entries if is_message(entry)]


def title(entries: list[Record]) -> str:
    names = [entry.get("name") for entry in entries if entry.get("type") == "session_info"]
    asked = (entry["message"].get("content") for entry in entries if _role(entry) == "user")
    return lines.title_of(lines.text_of(names[-1] if names and names[-1] else next(asked, "")))


def model(entries: list[Record]) -> Model | None:
    for entry in reversed(entries):
        if entry.get("type") == "model_change":
            return str(entry.get("provider")), str(entry.get("modelId"))
        if _role(entry) == "assistant":
            return str(entry["message"].get("provider")), str(entry["message"].get("model"))
    return None


def _appended(entries: list[Record], **fields: object) -> list[Record]:
    # With no parent, an entry would start a new tree, and hide the history from the model.
    parent = next((e["id"] for e in reversed(entries) if isinstance(e.get("id"), str)), None)
    links = {"id": os.urandom(4).hex(), "parentId": parent, "timestamp": lines.now()}
    return [*entries, fields | links]


def with_note(entries: list[Record], note: str) -> list[Record]:
    return _appended(entries, type="custom_message", customType=_NOTE, content=note, display=True)


def with_model(entries: list[Record], chosen: Model) -> list[Record]:
    return _appended(entries, type="model_change", provider=chosen[0], modelId=chosen[1])


def disarmed(entries: list[Record], own: list[Record]) -> list[Record]:
    """Returns `entries`, with each new entry that could steer the agent made inert."""
    known = {lines.fingerprint(entry) for entry in own}
    ids = {str(entry.get("id")) for entry in entries}
    # Keep names and labels that were added on the laptop meanwhile, since they are not messages.
    marks = [
        entry
        for entry in own
        if entry.get("type") in ("label", "session_info") and str(entry.get("id")) not in ids
    ]
    kept = [entry if lines.fingerprint(entry) in known else _inert(entry) for entry in entries]
    return [*kept[:-1], *marks, *kept[-1:]]


def _inert(entry: Record) -> Record:
    if entry.get("type") in _SPOKEN + _PASSIVE and _role(entry) != "system":
        return {name: value for name, value in entry.items() if name != "systemMessage"}
    if entry.get("type") == "custom" and entry.get("customType") == "onggi.held":
        return entry
    # A system message switches tools on, and an extension's state can resume a task by itself.
    links = only(entry, ("id", "parentId", "timestamp"))
    return {"type": "custom", "customType": "onggi.held", "data": entry} | links


def mid_turn(latest_first: Iterable[Record]) -> bool | None:
    """Whether a turn is open, or None if these entries do not tell."""
    for entry in latest_first:
        if _is_note(entry):
            return False
        if _role(entry) == "assistant":
            return bool(entry["message"].get("stopReason") == "toolUse")
        if _role(entry) not in (None, "system"):
            return _role(entry) in ("user", "toolResult")
    return None
