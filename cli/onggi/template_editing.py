"""Adds entries to a template's `egressPolicy.allowed`, and changes no other byte of the file.

A YAML library would write the whole file again in its own layout. So it only says where things
are; the text is spliced, and the result is loaded to check that it means what was intended.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.reader import Reader

from onggi.errors import UsageError
from onggi.first_run import accepted
from onggi.policies import Policy
from onggi.templates import checked_template, locate_template
from onggi.trees.git import repository_root
from onggi_schema.egress_rules import RuleError, parse_rule
from onggi_schema.fields import MAX_RULES
from onggi_schema.template import EgressPolicy
from onggi_schema.template_file import MAX_FILE_BYTES, TemplateError, parse_template
from onggi_schema.template_lookup import FILE_NAME


@dataclass(frozen=True)
class Edit:
    path: Path
    before: str | None  # None while there is no file
    after: str
    encoding: str = "utf-8"

    def write(self) -> None:
        data = self.after.encode(self.encoding)
        if self.before is None:
            with self.path.open("xb") as file:
                file.write(data)
        elif self.after != self.before:
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
            shutil.copymode(self.path, draft.name)
            os.replace(draft.name, self.path)


def allow(project_directory: Path, entries: Iterable[str], default: Policy | None = None) -> Path:
    """Add the entries to the project's template, which is made if there is none.

    A new `egressPolicy` replaces the server's `default`, so it starts as a copy of that.
    """
    edit = allowing(project_directory, entries, default)
    edit.write()
    return edit.path


def allowing(
    project_directory: Path, entries: Iterable[str], default: Policy | None = None
) -> Edit:
    """What `allow` would do."""
    path = locate_template(project_directory)
    if path is None:
        root = repository_root(project_directory) or project_directory
        # The file takes the place of the proposal that the project has been running with.
        path, text = root / FILE_NAME, accepted.latest_text(root)
        return Edit(path, None, _with_entries(path, text, entries, default))
    if path.is_symlink():
        raise UsageError(f"{path} is a link, and is not edited. Add the entries to its target.")
    checked_template(path)
    data = path.read_bytes()
    encoding = str(Reader(data).encoding)
    text = data.decode(encoding)
    return Edit(path, text, _with_entries(path, text, entries, default), encoding)


def scalar(text: str) -> str:
    """An entry as YAML: bare if it can only read as a string."""
    return (
        text if re.fullmatch(r"[a-z][a-z0-9_.-]*[.:@][a-z0-9_.:-]*\w", text) else json.dumps(text)
    )


def _with_entries(path: Path, text: str, entries: Iterable[str], default: Policy | None) -> str:
    spec = parse_template(path, text.encode()).template.to_spec()
    policy = spec.get("egressPolicy") or EgressPolicy.model_validate(default or {}).to_spec()
    try:
        rules = {str(parse_rule(entry)): entry for entry in entries}
    except RuleError as error:
        raise UsageError(str(error)) from None
    listed = policy.get("allowed", [])
    new = [entry for rule, entry in rules.items() if rule not in listed]
    if not new:
        return text
    if len(listed) + len(new) > MAX_RULES:
        raise UsageError(
            f"{path} would allow {len(listed) + len(new)} entries, and the limit is {MAX_RULES}. "
            'Add the ones that you need by hand; "*.example.com" covers many.'
        )
    wanted = policy | {"allowed": sorted({*listed, *rules})}
    addition: Policy = {"allowed": new}
    if "egressPolicy" not in spec:
        addition = {k: v for k, v in policy.items() if v is not True} | {"allowed": listed + new}
    edited = _Splicer(text).add({"egressPolicy": addition})
    try:
        result = parse_template(path, edited.encode()).template.to_spec()
    except TemplateError:
        result = None
    if result != spec | {"egressPolicy": wanted} or len(edited.encode()) > MAX_FILE_BYTES:
        raise UsageError(
            f"{path} cannot be edited safely, because of an alias, its layout or its size. "
            f"Add to egressPolicy.allowed by hand: {', '.join(new)}"
        )
    return edited


class _Splicer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"

    def add(self, addition: Policy) -> str:
        documents = YAML(typ="safe", pure=True).compose_all(self._text)
        top = next((each for each in documents if isinstance(each, MappingNode)), None)
        if top is None:
            return self._insert_lines(len(self._text), _block(addition, 0))
        return self._merge(top, addition, None)

    def _merge(self, node: Any, addition: Any, key: Any) -> str:
        """Add to the collection `node`, which is the value of `key`."""
        if isinstance(addition, list):
            return self._extend(node, addition)
        for name, value in node.value:
            if name.value in addition:
                if isinstance(value, ScalarNode):
                    return self._fill(node, name, value, addition[name.value])
                return self._merge(value, addition[name.value], name)
        if node.flow_style:
            at = self._text.index("{", node.start_mark.index) + 1
            return self._replace(at, at, json.dumps(addition)[1:-1] + ", " * bool(node.value))
        at = self._next_line(key.end_mark.index) if key else node.end_mark.index
        return self._insert_lines(at, _block(addition, node.value[0][0].start_mark.column))

    def _extend(self, node: Any, entries: list[str]) -> str:
        end = node.value[-1].end_mark.index if node.value else node.end_mark.index - 1
        if node.flow_style:
            return self._replace(end, end, ", " * bool(node.value) + json.dumps(entries)[1:-1])
        *_, lead = re.findall(r"(?<=[\r\n]) *- *", self._text[:end]) or ["- "]
        lines = [f"{lead.rstrip()} {scalar(entry)}" for entry in entries]
        return self._insert_lines(self._next_line(end - 1), lines)

    def _fill(self, parent: Any, key: Any, null: Any, addition: Any) -> str:
        start = end = self._text.index(":", key.end_mark.index) + 1
        if null.value:  # spelled out, as `null` or `~`
            end = null.end_mark.index
            start = len(self._text[: null.start_mark.index].rstrip(" "))
        if parent.flow_style:
            return self._replace(start, end, f" {json.dumps(addition)}")
        self._text = self._replace(start, end, "")
        lines = _block(addition, key.start_mark.column + 2)
        return self._insert_lines(self._next_line(start), lines)

    def _next_line(self, index: int) -> int:
        found = re.compile(r"\r\n?|\n").search(self._text, index)
        return found.end() if found else len(self._text)

    def _insert_lines(self, at: int, lines: list[str]) -> str:
        unfinished = at > 0 and self._text[at - 1] not in "\r\n\N{BYTE ORDER MARK}"
        return self._replace(at, at, self._newline.join([*[""] * unfinished, *lines, ""]))

    def _replace(self, start: int, end: int, text: str) -> str:
        return self._text[:start] + text + self._text[end:]


def _block(value: Any, column: int) -> list[str]:
    indent = " " * column
    if isinstance(value, list):
        return [f"{indent}- {scalar(entry)}" for entry in value]
    lines = []
    for name, inner in value.items():
        if isinstance(inner, bool):
            lines.append(f"{indent}{name}: {json.dumps(inner)}")
        else:
            lines += [f"{indent}{name}:", *_block(inner, column + 2)]
    return lines
