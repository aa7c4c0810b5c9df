"""Finds and packs the conversations that a `pull` takes home. It changes nothing."""

from typing import Any

from onggi_common.agents import registry
from onggi_worker.agents import ledger


def list_conversations(request: dict[str, Any]) -> dict[str, Any]:
    """Each agent's latest in each directory, oldest first."""
    found = [
        (latest.modified, adapter.name, cwd, latest.id)
        for adapter in registry.adapters(request["described"])
        for cwd in request["directories"]
        if (latest := adapter.latest(ledger.place_for(adapter, cwd)))
    ]
    return {"conversations": [each[1:] for each in sorted(found)]}


def export(request: dict[str, Any]) -> dict[str, Any]:
    adapter = registry.adapter(*request["agent"])
    if not (bundle := adapter.export(ledger.place_for(adapter, request["cwd"]), request["id"])):
        return {"bundle": None}
    counts = {"messages": adapter.count(bundle), "turns": len(ledger.turns_of(adapter, bundle))}
    return {"bundle": bundle.encode().decode(), **counts}
