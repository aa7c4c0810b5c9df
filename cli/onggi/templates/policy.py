"""Answers questions about an `egressPolicy`, in the form that a template's spec gives it."""

from typing import Any

from onggi_schema.egress_rules import parse_rule

Policy = dict[str, Any]

DENY_ALL: Policy = {"denyByDefault": True}


def denies(policy: Policy, entry: str) -> bool:
    return _listed(policy, "denied", entry)


def admits(policy: Policy, entry: str) -> bool:
    return not policy["denyByDefault"] or _listed(policy, "allowed", entry)


def widenings(before: Policy | None, after: Policy | None) -> list[str]:
    """Lists what `after` may allow that `before` did not. None stands for the server's default."""
    if after is None:
        return ["has no egressPolicy, so the server's default applies"] if before else []
    before = before or DENY_ALL
    found = [f"allows {each}" for each in after.get("allowed", []) if not admits(before, each)]
    found += [f"no longer denies {e}" for e in before.get("denied", []) if not denies(after, e)]
    if before["denyByDefault"] and not after["denyByDefault"]:
        found.insert(0, "allows every host that it does not deny")
    return found


def inherited_policy(egress: dict[str, Any]) -> Policy | None:
    """Gives the organization's or the operator's policy, if the workspace runs under that.

    `egress` is what `Client.egress` returns.
    """
    if egress["source"] == "template":
        return None
    policy = {"denyByDefault": egress["denyByDefault"]}
    for rule in egress["rules"]:
        key = {"allow": "allowed", "deny": "denied"}.get(rule["effect"])
        if key and rule["source"] == egress["source"]:
            policy.setdefault(key, []).append(rule["entry"])
    return policy


def _listed(policy: Policy, name: str, entry: str) -> bool:
    inner = parse_rule(entry)
    return any(parse_rule(each).includes(inner) for each in policy.get(name, []))
