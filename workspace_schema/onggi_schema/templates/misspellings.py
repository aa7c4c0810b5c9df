"""Tells a misspelt template key from a key that belongs to another tool.

An unknown top-level key is ignored, since other tools read this file too. But ignoring
`egresPolicy` would silently drop a user's rules, so a key that resembles one of ours is refused.
"""

import difflib
import re
from collections.abc import Iterable

from pydantic import BaseModel

from onggi_schema.templates.template import EgressPolicy, Resources, Service, Template


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


SECTIONS = _keys(Template)
SECTION_FIELDS = {"resources": _keys(Resources), "egressPolicy": _keys(EgressPolicy)}
_FIELDS = SECTION_FIELDS | {"services": _keys(Service)}
_SHORT_FORMS = {"egress": "egressPolicy", "deps": "dependencies", "environment": "env"}


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def closest(key: str, names: Iterable[str]) -> str | None:
    """The name that `key` resembles, whatever its case and separators."""
    by_letters = {_letters(name): name for name in names}
    found = difflib.get_close_matches(_letters(key)[:64], by_letters, n=1, cutoff=0.8)
    return by_letters[found[0]] if found else None


def one_letter_off(name: str) -> str:
    """Matches the name, in any case, with one letter dropped, changed, added or swapped."""
    letters = [f"[{letter.lower()}{letter.upper()}]" for letter in name]
    forms = []
    for index, letter in enumerate(letters):
        before, after = letters[:index], letters[index + 1 :]
        forms.append([*before, f"(?:.?|.{letter}|{letter}.)", *after])
        if after:
            forms.append([*before, after[0], letter, *after[1:]])
    return "|".join(map("".join, forms))


def top_level_slip(key: str) -> str | None:
    """Returns the error for an unknown top-level key, or None if it resembles none of ours."""
    shortened = (name for short, name in _SHORT_FORMS.items() if _letters(key).startswith(short))
    # `closest` misses a one-letter typo in a name as short as `env`.
    near = (name for name in SECTIONS if re.fullmatch(one_letter_off(name), key))
    if section := closest(key, SECTIONS) or next(shortened, None) or next(near, None):
        return f"unknown section: did you mean {section}?"
    for section, names in SECTION_FIELDS.items():
        if name := closest(key, names):
            return f"not a section: indent it, as {name}, under {section}"
    return None


def fields_of(section: str) -> list[str]:
    """The fields of a section, or of each of its entries."""
    return _FIELDS[section]


def unknown_field(section: str, key: str) -> str:
    names = fields_of(section)
    if name := closest(key, names):
        return f"unknown field: did you mean {name}?"
    if key in SECTIONS:
        return "a section of its own: remove its indentation"
    return f"unknown field: {section} takes {', '.join(names)}"
