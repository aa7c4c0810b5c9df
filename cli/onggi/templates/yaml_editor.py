"""Adds keys and list entries to YAML text, and changes no other byte of it.

A YAML library would write the whole file again in its own layout, so it only says where things are.
"""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode


def scalar(text: str) -> str:
    """Writes an entry as YAML. It is unquoted only if it can only be read as a string."""
    return (
        text if re.fullmatch(r"[a-z][a-z0-9_.-]*[.:@][a-z0-9_.:-]*\w", text) else json.dumps(text)
    )


class YamlEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"

    def add(self, addition: dict[str, Any]) -> str:
        documents = YAML(typ="safe", pure=True).compose_all(self._text)
        top = next((each for each in documents if isinstance(each, MappingNode)), None)
        if top is None:
            return self._insert_lines(len(self._text), _block(addition, 0))
        return self._merge(top, addition, None)

    def _merge(self, node: Any, addition: Any, key: Any) -> str:
        """Adds to the collection `node`, which is the value of `key`."""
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
