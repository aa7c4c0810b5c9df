"""Tells a slip from a key that is simply not ours.

An unknown top-level key is ignored, since other tools read this file too. But ignoring
`egresPolicy` would quietly drop a user's rules, so a key that looks like ours is refused.
"""

import difflib
import re
from collections.abc import Iterable

from pydantic import BaseModel

from onggi_schema.template import EgressPolicy, Resources, Template


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


SECTIONS = _keys(Template)
SECTION_FIELDS = {"resources": _keys(Resources), "egressPolicy": _keys(EgressPolicy)}
_SHORT_FORMS = {"egress": "egressPolicy", "deps": "dependencies"}


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def closest(key: str, names: Iterable[str]) -> str | None:
    """The name that `key` resembles, whatever its case and separators."""
    by_letters = {_letters(name): name for name in names}
    found = difflib.get_close_matches(_letters(key)[:64], by_letters, n=1, cutoff=0.8)
    return by_letters[found[0]] if found else None


def top_level_slip(key: str) -> str | None:
    """What is wrong with an unknown top-level key, or None if it looks like nothing of ours."""
    shortened = (name for short, name in _SHORT_FORMS.items() if _letters(key).startswith(short))
    if section := closest(key, SECTIONS) or next(shortened, None):
        return f"unknown section: did you mean {section}?"
    for section, names in SECTION_FIELDS.items():
        if name := closest(key, names):
            return f"not a section: indent it, as {name}, under {section}"
    return None


def unknown_field(section: str, key: str) -> str:
    names = SECTION_FIELDS[section]
    if name := closest(key, names):
        return f"unknown field: did you mean {name}?"
    if key in SECTIONS:
        return "a section of its own: remove its indentation"
    return f"unknown field: {section} takes {', '.join(names)}"
