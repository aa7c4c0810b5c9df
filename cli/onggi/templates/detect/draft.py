"""Writes findings out as a commented template, on top of the server's default policy."""

import json
from dataclasses import dataclass
from typing import Any

from onggi.templates.detect.findings import Findings
from onggi.templates.policy import DENY_ALL, Policy, admits, denies
from onggi.templates.yaml_editor import scalar
from onggi.text import printable
from onggi_schema.templates.limits import MAX_DEPENDENCIES, MAX_RULES, MAX_VARIABLE_LENGTH
from onggi_schema.templates.template_file import parse_template
from onggi_schema.templates.template_lookup import FILE_NAME

_HEADING = "# What a new workspace is made with. `onggi validate` checks this file."
_NO_HOSTS = [
    "# With no egressPolicy, the server's default applies. To choose the hosts yourself:",
    "# egressPolicy:",
    "#   allowed:",
    "#     - example.com:443",
]
_INHERITED = "the server's default"
_MOST_REMARKS = 20


@dataclass(frozen=True)
class Draft:
    text: str
    spec: dict[str, Any]


def draft(found: Findings, default: Policy) -> Draft:
    sections = [_policy(found, default), _dependencies(found), _env(found)]
    remarks = [f"# {_comment(each)}" for each in found.remarks[:_MOST_REMARKS]]
    text = "\n\n".join("\n".join(each) for each in ([_HEADING, *remarks], *sections) if each) + "\n"
    return Draft(text, parse_template(found.root / FILE_NAME, text.encode()).template.to_spec())


def _policy(found: Findings, default: Policy) -> list[str]:
    hosts = {}
    for entry, source in found.hosts.items():
        if denies(default, entry):
            found.remark(f"{entry} ({source}) is left out: the server's default denies it.")
        elif not admits(default, entry):
            hosts[entry] = source
    if not hosts:
        return _NO_HOSTS
    allowed = dict.fromkeys(default.get("allowed", []), _INHERITED) | hosts
    lines = ["egressPolicy:", "  allowed:"]
    lines += _items(found, list(allowed.items()), MAX_RULES, "hosts", "    ")
    if denied := [(each, _INHERITED) for each in default.get("denied", [])]:
        lines += ["  denied:", *_items(found, denied, MAX_RULES, "hosts", "    ")]
    if default != DENY_ALL:
        lines.insert(0, "# This replaces the server's default policy, so it starts as a copy.")
    return lines


def _dependencies(found: Findings) -> list[str]:
    items = _items(found, list(found.tools.values()), MAX_DEPENDENCIES, "tools", "  ")
    return ["dependencies:", *items] if items else []


def _env(found: Findings) -> list[str]:
    lines = [
        f"  {name}: {json.dumps(value)}  # {_comment(source)}"
        for name, (value, source) in found.variables.items()
        if len(value) <= MAX_VARIABLE_LENGTH
    ]
    return ["env:", *lines] if lines else []


def _items(
    found: Findings, items: list[tuple[str, str]], most: int, noun: str, indent: str
) -> list[str]:
    if len(items) > most:
        found.remarks.insert(0, f"Only the first {most} of {len(items)} {noun} fit in a template.")
    return [f"{indent}- {scalar(item)}  # {_comment(source)}" for item, source in items[:most]]


def _comment(text: str) -> str:
    """A file's name is untrusted, and a line break in it would end the comment."""
    return printable(text)[:200]
