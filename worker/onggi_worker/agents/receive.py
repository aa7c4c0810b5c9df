"""Stores an agent's settings and conversation, and returns the command that starts the agent."""

import functools
from typing import Any

from onggi_common.agents import merge, registry
from onggi_common.agents.bundles import unpack_files
from onggi_common.agents.interface import Adapter, Bundle, Conversation, Place
from onggi_common.agents.occupancy import runs_in
from onggi_worker.agents import ledger, settings
from onggi_worker.agents.places import place_for
from onggi_worker.sessions import known_agents
from onggi_worker.tools import system_packages


def arrive(request: dict[str, Any]) -> dict[str, Any]:
    adapter = registry.adapter(*request["agent"])
    known_agents.remember(*request["agent"])
    place = place_for(adapter, request["cwd"])
    kept = settings.seed(adapter, place, unpack_files(request["settings"]))
    conversation, reply = None, dict[str, Any](outcome="fresh")
    if request["bundle"]:
        bundle = Bundle.decode(request["bundle"].encode())
        note = f"{request['note']}\n{system_packages.advice()}"
        conversation, reply = _take(adapter, place, bundle, note, request["rejoin"])
    argv = adapter.command(place, conversation, request["prompt"], request["yolo"])
    variables = [f"{name}={value}" for name, value in adapter.environment().items()]
    return reply | {"kept": kept, "command": ["env", *variables, *argv] if variables else argv}


def _take(
    adapter: Adapter, place: Place, bundle: Bundle, note: str, rejoin: bool
) -> tuple[Conversation | None, dict[str, Any]]:
    """Stores the conversation. With `rejoin`, a running agent that has all of it is left alone."""
    arriving = adapter.messages(bundle)
    turns_of = functools.partial(ledger.turns_of, adapter)
    copies = merge.survey(adapter, place, bundle.id, arriving, turns_of, "sandbox")
    busy = runs_in(adapter, place.cwd)
    if copies.complete and busy and rejoin:
        count = len(turns_of(copies.complete))
        return None, {"outcome": "running", "id": copies.complete.id, "messages": count}
    outcome, replaced = "diverged" if copies.diverged else "moved", copies.outdated
    if copies.complete and len(turns_of(copies.complete)) > len(arriving):
        outcome, bundle, replaced = "further", copies.complete, copies.complete
    # Never replace a running agent's copy, since it would keep appending after the old ending.
    id = replaced.id if replaced and not busy else copies.free_id
    conversation, messages = merge.store(adapter, place, bundle, id, note)
    ledger.record(adapter, conversation.id, messages, count := adapter.count(bundle))
    return conversation, {"outcome": outcome, "id": conversation.id, "messages": count}
