"""Finds and packs the conversations that a `pull` takes home. It changes nothing."""

from typing import Any

from onggi_common.agents import registry
from onggi_common.agents.interface import AgentError
from onggi_worker.agents import ledger
from onggi_worker.agents.places import place_for


def list_conversations(request: dict[str, Any]) -> dict[str, Any]:
    """Each agent's in each directory, oldest first. One unreadable agent holds up no other."""
    found, problems = [], []
    for adapter in registry.adapters(request["described"]):
        try:
            for cwd in request["directories"]:
                for each in adapter.conversations(place_for(adapter, cwd)):
                    found.append((each.modified, adapter.name, cwd, each.id))
        except (AgentError, OSError) as error:
            problems.append(f"{adapter.title}'s conversations cannot be read: {error}")
    return {"conversations": [each[1:] for each in sorted(found)], "problem": " ".join(problems)}


def export(request: dict[str, Any]) -> dict[str, Any]:
    adapter = registry.adapter(*request["agent"])
    if not (bundle := adapter.export(place_for(adapter, request["cwd"]), request["id"])):
        return {"bundle": None}
    counts = {"messages": adapter.count(bundle), "turns": len(ledger.turns_of(adapter, bundle))}
    return {"bundle": bundle.encode().decode(), **counts}
