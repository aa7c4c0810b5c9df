"""Makes a name unique among a user's names, ignoring case."""

import itertools
from collections.abc import Iterable

STEM_LENGTH = 240  # leaves room for a number


def numbered_if_taken(wanted: str, names: Iterable[str]) -> str:
    taken = {name.lower() for name in names}
    numbered = (f"{wanted[:STEM_LENGTH]}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name.lower() not in taken)
