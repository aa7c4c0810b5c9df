"""Stores an arriving conversation beside the copies that one end has, without losing a turn.

A copy with turns of its own stays, and the arriving conversation gets another id. Those ids derive
from the original id, so a repeated transfer finds its earlier copy and does not add a second.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onggi_common.agents.interface import Adapter, AgentError, Bundle, Conversation, Place


@dataclass(frozen=True)
class Copies:
    """The copies that one end already has of an arriving conversation."""

    complete: Bundle | None  # The longest copy that has every arriving message.
    outdated: Bundle | None  # The longest copy that has only arriving messages.
    diverged: bool
    free_id: str


def starts_with(messages: list[str], start: list[str]) -> bool:
    return messages[: len(start)] == start


def survey(
    adapter: Adapter,
    place: Place,
    id: str,
    arriving: list[str],
    turns_of: Callable[[Bundle], list[str]],
    end: str,
) -> Copies:
    """Finds the existing copies. `end` names this end, so that each end derives different ids."""
    found = []
    for free_id in _ids(id, end):
        if not (copy := adapter.export(place, free_id)):
            break
        found.append((turns_of(copy), copy))
    found.sort(key=lambda each: len(each[0]), reverse=True)
    complete = next((copy for turns, copy in found if starts_with(turns, arriving)), None)
    outdated = next((copy for turns, copy in found if starts_with(arriving, turns)), None)
    return Copies(complete, outdated, bool(found) and not (complete or outdated), free_id)


def store(
    adapter: Adapter, place: Place, bundle: Bundle, id: str, note: str | None = None
) -> tuple[Conversation, list[str]]:
    """Stores the bundle under `id`, reads it back, and raises if a message is missing.

    Returns the conversation and its stored messages.
    """
    wanted = adapter.messages(bundle)
    named = bundle if id == bundle.id else adapter.renamed(bundle, id)
    conversation = adapter.import_bundle(place, named, note)
    stored = adapter.export(place, conversation.id)
    messages = adapter.messages(stored) if stored else []
    if not starts_with(messages, wanted):
        raise AgentError(
            f"{adapter.title} did not store all {len(wanted)} messages of the conversation; "
            "the other end's copy is untouched. Check that both ends have the same version."
        )
    return conversation, messages


def _ids(first: str, end: str) -> Iterator[str]:
    yield first
    for number in itertools.count():
        yield str(uuid.uuid5(uuid.NAMESPACE_OID, f"{end}/{first}/{number}"))
