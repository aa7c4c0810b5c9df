"""Reads an untrusted YAML 1.2 document into plain values, and remembers the line of each.

ruamel.yaml parses the text, and we build the values from its events. That lets a limit stop the
parser midway, and gives exactly the 1.2 core schema. ruamel's own loader also merges `<<` and reads
dates and `1_000`, which the template's grammar treats as strings.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from onggi_schema.templates.fields import Numeral, excerpt

MAX_DEPTH = 20
MAX_VALUES = 5000

Location = tuple[str | int, ...]

_CORE_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_CORE_TAG + name for name in ("null", "bool", "int", "float")}
_KNOWN_TAGS = {None, "!", *_TYPED_TAGS, *(_CORE_TAG + name for name in ("str", "seq", "map"))}
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|0o[0-7]+|0x[0-9a-fA-F]+"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)


@dataclass(frozen=True)
class Problem:
    line: int | None
    location: Location
    message: str

    @property
    def field(self) -> str:
        """The location as people write it: `egressPolicy.allowed[2]`."""
        steps = (f"[{s}]" if isinstance(s, int) else f".{excerpt(s)}" for s in self.location)
        return "".join(steps).removeprefix(".")


@dataclass
class Document:
    """`value` is None for an empty document, and for one that could not be read to its end."""

    value: object = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def problem_at(self, location: Location, message: str) -> Problem:
        # A value inside an alias has no line of its own, so it gets the alias's line.
        known = location
        while known and known not in self.lines:
            known = known[:-1]
        return Problem(self.lines.get(known), location, message)


class _UnreadableError(Exception):
    pass


def read_document(data: bytes) -> Document:
    parser = YAML(typ="safe", pure=True)
    builder = _Builder(parser.parse(data))
    try:
        builder.build()
        return builder.document
    except _UnreadableError as error:
        line, message = builder.line, str(error)
    except ReaderError as error:
        line, message = _bad_character(error, data)
    except MarkedYAMLError as error:
        line, message = _bad_syntax(error, data)
    except (AssertionError, OverflowError, ValueError):
        # ruamel.yaml raises these for `%YAML 1.3`, and for an escape such as "\UFFFFFFFF".
        line, message = builder.line, "not valid YAML 1.2: check the directive or escape here"
    builder.document.problems.append(Problem(line, (), message))
    return builder.document


def _bad_character(error: ReaderError, data: bytes) -> tuple[int, str]:
    if error.encoding == "unicode":
        line = data.decode(errors="replace").count("\n", 0, error.position) + 1
        return line, f"has the control character U+{error.character:04X}: save it as plain UTF-8"
    return data.count(b"\n", 0, error.position) + 1, "not UTF-8 text: save the file as UTF-8"


def _bad_syntax(error: MarkedYAMLError, data: bytes) -> tuple[int, str]:
    line, message = error.problem_mark.line + 1, f"not valid YAML: {error.problem}"
    if "'\\t'" in message:
        return line, "not valid YAML: found a tab; use spaces instead"
    if error.context_mark and error.context_mark.line + 1 != line:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    # Pasted text often has Markdown fences or no-break spaces, and the parser may fail only some
    # lines after them.
    for number, text in enumerate(data.decode(errors="replace").split("\n")[:line], 1):
        if text.startswith("```"):
            return number, "not valid YAML: remove the Markdown fences (```)"
        if "\N{NO-BREAK SPACE}" in text.partition("#")[0]:
            return line, f"{message}; line {number} has a no-break space: type a plain one"
    return line, message


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self.document = Document()
        self.line = 1
        self._stream = stream
        self._values = 0
        self._anchors: dict[str, tuple[object, int]] = {}

    def build(self) -> None:
        self._next()  # the stream's start
        value = None
        while isinstance(self._next(), events.DocumentStartEvent):
            if value is not None:
                # A closing `---` starts a second document. We accept that if it is empty.
                start = self.line
                if self._value(self._next(), ("---",)) is not None:
                    self.line = start
                    raise _UnreadableError("a second document starts here: join the two")
            else:
                value = self._value(self._next(), ())
            self._next()  # the document's end
        self.document.value = value

    def _next(self) -> Any:
        event = next(self._stream)
        self.line = event.start_mark.line + 1
        return event

    def _complain(self, location: Location, message: str) -> None:
        self.document.problems.append(Problem(self.line, location, message))

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise _UnreadableError(
                f"too large: it holds over {MAX_VALUES} values, counting what aliases repeat"
            )

    def _value(self, event: Any, location: Location) -> object:
        if len(location) > MAX_DEPTH:
            raise _UnreadableError(f"nested too deeply: the limit is {MAX_DEPTH} levels")
        self.document.lines.setdefault(location, self.line)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, location)
        if event.tag not in _KNOWN_TAGS:
            self._complain(location, f"unknown tag {excerpt(event.tag)!r}: remove or quote it")
        before = self._values
        self._count(1)
        value: object
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(location)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(location)
        else:
            value = _scalar(event)
        if event.anchor:
            # Register the anchor only once its value is complete, so no value can contain itself.
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _alias(self, name: str, location: Location) -> object:
        if name not in self._anchors:
            text = f"*{excerpt(name)}"
            self._complain(location, f'{text} reads as an unknown alias: quote it, as in "{text}"')
        value, size = self._anchors.get(name, (f"*{name}", 1))
        self._count(size)
        return value

    def _sequence(self, location: Location) -> list[object]:
        entries: list[object] = []
        while not isinstance(event := self._next(), events.SequenceEndEvent):
            entries.append(self._value(event, (*location, len(entries))))
        return entries

    def _mapping(self, location: Location) -> dict[str, object]:
        mapping: dict[str, object] = {}
        while not isinstance(event := self._next(), events.MappingEndEvent):
            line = self.line
            key = self._value(event, (*location, "?"))
            if isinstance(event, events.ScalarEvent):
                key = event.value
            if not isinstance(key, str):
                raise _UnreadableError("a key must be a plain name, not a list or a mapping")
            place = (*location, key)
            first = self.document.lines.setdefault(place, line)
            if key in mapping:
                self._complain(place, f"duplicate key, first given on line {first}: keep one")
            mapping.setdefault(key, self._value(self._next(), place))
        return mapping


def _scalar(event: Any) -> object:
    text: str = event.value
    text.encode()  # This raises for half of a surrogate pair, which an escape can produce.
    if event.tag in _TYPED_TAGS or (event.tag is None and not event.style):
        return Numeral(text) if _NUMBER.fullmatch(text) else _CONSTANTS.get(text, text)
    return text
