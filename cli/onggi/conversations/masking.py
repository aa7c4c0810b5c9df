"""Masks secrets in the copy of a conversation that travels, and restores them when it returns.

It works on the JSON strings of any agent's files. A mask's tag ties the masked string to the one
that it was made from, under a key that never leaves this machine. So nothing is recorded, the tag
tells a sandbox nothing, and a mask that is quoted in a new message is never filled in.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from onggi.credentials.secret_values import FoundSecret, Suspicion, secrets_in, unescaped
from onggi_common.agents import lines
from onggi_common.agents.interface import AgentError, Bundle
from onggi_common.home.files import holding, replace_privately
from onggi_common.home.paths import state_directory

_OPENING = "[withheld:"
_TAG = re.compile(re.escape(_OPENING) + r"([0-9a-f]{16})\]")
_MOST_TAGS, _KEY_BYTES = 4, 32

# A mask replaces one unit at a time: a string, or a whole block of text or thinking.
_Unit = str | lines.Record


class Masks:
    def __init__(self, bundle: Bundle, known: Callable[[bytes], Iterable[FoundSecret]]) -> None:
        """`known` takes the text, and gives more secrets than those that patterns find."""
        self._bundle = bundle
        text = "\n".join(map(_text, _units(bundle))).replace("\0", " ")
        # A tool's output is often JSON of its own.
        plain = unescaped(f"\n{text}".encode(errors="replace"))
        secrets = {*known(plain), *secrets_in(plain, Suspicion.TEXT)}
        present = {
            (lead, value)
            for secret in secrets
            for lead, value in _spellings(secret)
            if lead + value in text
        }
        self.found = bool(present)
        longest_first = sorted(present, key=lambda each: (-len(each[1]), each))
        self._values = re.compile("|".join(map(_expression, longest_first)) or "(?!)")

    def applied(self, theirs: Bundle | None) -> Bundle:
        """Gives the masked bundle.

        A unit that the sandbox's copy already holds keeps the form that it has there, so that the
        two copies still match.
        """
        tags = _Tags(self._bundle)
        forms = {_spelt(tags.restored(unit)): unit for unit in (_units(theirs) if theirs else ())}

        def travelling(unit: _Unit) -> _Unit:
            return forms.get(_spelt(unit)) or tags.masked(unit, self._values.split(_text(unit)))

        return _rewritten(self._bundle, travelling)


def unmasked(bundle: Bundle, own: Callable[[], Bundle | None]) -> Bundle:
    """Restores the secrets. `own` gives the local copy from which the masked one was made."""
    is_masked = any(_OPENING.encode() in content for content in bundle.files.values())
    return _rewritten(bundle, _Tags(home).restored) if is_masked and (home := own()) else bundle


class _Tags:
    """A tag is the original's digest, XORed with the digest of the masked text without tags."""

    def __init__(self, home: Bundle) -> None:
        self._home = home

    def masked(self, unit: _Unit, pieces: list[str]) -> _Unit:
        """`pieces` are the parts of the unit's text that lie between its secrets."""
        if len(pieces) == 1:
            return unit
        tag = self._digest(unit) ^ self._digest(f"{_OPENING}]".join(pieces))
        text = f"{_OPENING}{tag:016x}]".join(pieces)
        # A provider refuses signed thinking that was altered, so it goes as plain text.
        return text if isinstance(unit, str) else {"type": "text", "text": text}

    def restored(self, unit: _Unit) -> _Unit:
        text = _text(unit)
        for tag in list(dict.fromkeys(_TAG.findall(text)))[:_MOST_TAGS]:
            original = self._originals.get(int(tag, 16) ^ self._digest(text.replace(tag, "")))
            if original is not None and isinstance(original, str) == isinstance(unit, str):
                return original
        return unit

    def _digest(self, unit: _Unit) -> int:
        digest = hashlib.blake2b(_spelt(unit).encode(), key=self._key, digest_size=8)
        return int.from_bytes(digest.digest())

    @cached_property
    def _originals(self) -> dict[int, _Unit]:
        return {self._digest(unit): unit for unit in _units(self._home)}

    @cached_property
    def _key(self) -> bytes:
        path = state_directory() / "masking.key"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with holding(path.with_suffix(".lock")):
            if not path.exists() or path.stat().st_size != _KEY_BYTES:
                replace_privately(path, os.urandom(_KEY_BYTES))
            return path.read_bytes()


def _spellings(secret: FoundSecret) -> set[tuple[str, str]]:
    """Gives the secret as plain text and as it is escaped in JSON, each with its lead-in.

    A value that could be a common word is masked only where it follows its lead-in.
    """
    lead, value = (each.decode(errors="replace") for each in (secret.lead, secret.value))
    if len(value) >= 12 or (len(value) >= 7 and not (value.isalpha() or value.isdigit())):
        lead = ""
    elif not lead:
        return set()
    return {(lead, value), (json.dumps(lead)[1:-1], json.dumps(value)[1:-1])}


def _expression(spelling: tuple[str, str]) -> str:
    lead, value = map(re.escape, spelling)
    return f"{value}(?<={lead}{value})" if lead else value


def _text(unit: _Unit) -> str:
    return unit if isinstance(unit, str) else str(unit[unit["type"]])


def _spelt(unit: _Unit) -> str:
    return json.dumps(unit, sort_keys=True)


def _units(bundle: Bundle) -> list[_Unit]:
    found: list[_Unit] = []

    def note(unit: _Unit) -> _Unit:
        found.append(unit)
        return unit

    _rewritten(bundle, note)
    return found


def _rewritten(bundle: Bundle, change: Callable[[_Unit], _Unit]) -> Bundle:
    files = {}
    for name, content in bundle.files.items():
        documents = content.split(b"\n") if name.endswith(".jsonl") else [content]
        files[name] = b"\n".join(_rewritten_document(each, change) for each in documents)
    return Bundle(bundle.agent, bundle.id, files)


def _rewritten_document(content: bytes, change: Callable[[_Unit], _Unit]) -> bytes:
    """An unchanged document keeps its bytes. Anything but a JSON object counts as one string."""
    if (record := lines.parse(content)) is None:
        text = change(content.decode(errors="surrogateescape"))
        return str(text).encode(errors="surrogateescape")
    try:
        changed = _rewritten_value(record, change)
    except RecursionError:
        raise AgentError("The conversation has an entry that is nested too deeply.") from None
    return content if changed == record else lines.encode([changed])[:-1]


def _rewritten_value(value: Any, change: Callable[[_Unit], _Unit]) -> Any:
    match value:
        case str():
            return change(value)
        case list():
            return [_rewritten_value(each, change) for each in value]
        case {"type": "thinking", "thinking": str()}:
            return change(value)
        case {"type": "text", "text": str()} if len(value) == 2:
            return change(value)
        case dict():
            changed = {change(key): _rewritten_value(each, change) for key, each in value.items()}
            if value.get("type") == "reasoning" and changed != value:
                changed.pop("metadata", None)  # OpenCode keeps the signature there.
            return changed
    return value
