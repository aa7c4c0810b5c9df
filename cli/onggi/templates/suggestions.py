"""Works out the entries that would have allowed what a workspace's log shows as blocked.

A sandbox chose every host in the log, so an entry is never wider than one host and port.
"""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from onggi.templates.addresses import entry_for
from onggi.templates.edit import Edit
from onggi.templates.policy import Policy, admits, denies
from onggi.text import printable
from onggi_schema.egress_rules import parse_rule

_NEVER = ("denied", "denied-address", "internal-address", "closed")


def unlisted(log: Sequence[Mapping[str, Any]], running: Policy, written: Policy) -> list[str]:
    """Gives the entries that were refused as not listed, and that the template still lacks."""

    def entries(*reasons: str) -> set[str]:
        pairs = {(each["host"], each["port"]) for each in log if each["reason"] in reasons}
        return {entry for pair in pairs if (entry := entry_for(*pair))}

    return sorted(
        entry
        for entry in entries("not-listed") - entries(*_NEVER)
        if _may_be_public(entry)
        and not (denies(running, entry) or denies(written, entry) or admits(written, entry))
    )


def diff(edit: Edit) -> str:
    before = "/dev/null" if edit.before is None else str(edit.path)
    old, new = ((text or "").splitlines() for text in (edit.before, edit.after))
    lines = difflib.unified_diff(old, new, before, str(edit.path), lineterm="")
    return "\n".join(map(printable, lines))


def _may_be_public(entry: str) -> bool:
    network = parse_rule(entry).network
    return network is None or (network[0].is_global and not network.is_multicast)
