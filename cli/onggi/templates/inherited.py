"""Reads what `Client.egress` gives."""

from typing import Any


def inherited_policy(egress: dict[str, Any]) -> dict[str, Any] | None:
    """The organization's or the operator's `egressPolicy`, if the workspace runs under that."""
    if egress["source"] == "template":
        return None
    policy = {"denyByDefault": egress["denyByDefault"]}
    for rule in egress["rules"]:
        key = {"allow": "allowed", "deny": "denied"}.get(rule["effect"])
        if key and rule["source"] == egress["source"]:
            policy.setdefault(key, []).append(rule["entry"])
    return policy
