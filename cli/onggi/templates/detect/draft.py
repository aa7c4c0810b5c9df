"""Writes findings out as a commented template, on top of the server's default policy."""

import re
from dataclasses import dataclass
from typing import Any

from onggi.templates.detect.findings import Findings
from onggi.templates.policy import DENY_ALL, Policy, admits, denies
from onggi.text import printable
from onggi_schema.templates.limits import (
    MAX_COMMANDS,
    MAX_DEPENDENCIES,
    MAX_PACKAGES,
    MAX_RULES,
    MAX_VARIABLE_LENGTH,
    MAX_VARIABLES,
)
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
_ASKED_FOR = "A host that is missing here is asked for while `install` waits."
_MOST_REMARKS = 20
# YAML reads this as it stands, and never as a number, a boolean or a null.
_PLAIN = re.compile(
    r"(?=.*[ @:/.])(?!.*: |.*[ :]$)(?:[A-Za-z]|\.\w*/)[\w !\"$&'(),./:;=>@\[\]|~*+-]*", re.ASCII
)


@dataclass(frozen=True)
class Draft:
    text: str
    spec: dict[str, Any]
    remarks: list[str]


def draft(found: Findings, default: Policy) -> Draft:
    sections = [
        _system(found),
        _section(found, "dependencies", list(found.tools.values()), MAX_DEPENDENCIES, "tools"),
        _policy(found, default),
        _env(found),
        _section(found, "install", list(found.install.items()), MAX_COMMANDS, "install commands"),
        _section(found, "setup", list(found.setup.items()), MAX_COMMANDS, "setup commands"),
    ]
    remarks = [_comment(each) for each in found.remarks[:_MOST_REMARKS]]
    if (more := len(found.remarks) - _MOST_REMARKS) > 0:
        remarks.append(f"There are {more} more remarks like these.")
    if found.install:
        remarks.append(_ASKED_FOR)
    heading = [_HEADING, *(f"# {each}" for each in remarks)]
    text = "\n\n".join("\n".join(each) for each in (heading, *sections) if each) + "\n"
    spec = parse_template(found.root / FILE_NAME, text.encode()).template.to_spec()
    return Draft(text, spec, remarks)


def _system(found: Findings) -> list[str]:
    lines = []
    if found.image:
        lines.append(f"image: {_scalar(found.image[0])}  # {_comment(found.image[1])}")
    if found.packages is not None:
        listed = _section(found, "packages", list(found.packages.items()), MAX_PACKAGES, "packages")
        lines += listed or ["packages: []  # for sudo"]
    return lines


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


def _env(found: Findings) -> list[str]:
    lines = [
        f"  {_key(name)}: {_quoted(value)}  # {_comment(source)}"
        for name, (value, source) in found.variables.items()
        if len(value) <= MAX_VARIABLE_LENGTH
    ]
    return ["env:", *_fitting(found, lines, MAX_VARIABLES, "variables")] if lines else []


def _section(
    found: Findings, name: str, items: list[tuple[str, str]], most: int, noun: str
) -> list[str]:
    return [f"{name}:", *_items(found, items, most, noun, "  ")] if items else []


def _items(
    found: Findings, items: list[tuple[str, str]], most: int, noun: str, indent: str
) -> list[str]:
    lines = [f"{indent}- {_scalar(item)}  # {_comment(source)}" for item, source in items]
    return _fitting(found, lines, most, noun)


def _fitting(found: Findings, lines: list[str], most: int, noun: str) -> list[str]:
    if len(lines) > most:
        found.remarks.insert(0, f"Only the first {most} of {len(lines)} {noun} fit in a template.")
    return lines[:most]


def _key(name: str) -> str:
    return _quoted(name) if name.lower() in ("null", "true", "false") else name


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    """Python's escapes for what cannot be printed are also YAML's."""
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _comment(text: str) -> str:
    """A file's name is untrusted, and a line break in it would end the comment."""
    return printable(text)[:300]
