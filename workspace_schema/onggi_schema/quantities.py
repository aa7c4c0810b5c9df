"""Converts Kubernetes quantities, such as `750m`, `2.5Gi` and `4e9`, to and from whole numbers.

As in Kubernetes, a fraction is rounded up, and values are capped at 2**63 - 1.
"""

import math
import re
from fractions import Fraction

MAX_LENGTH = 64
LARGEST = 2**63 - 1

_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_FACTORS = {
    "": Fraction(1),
    **{suffix: Fraction(2) ** power for suffix, power in _BINARY.items()},
    **{suffix: Fraction(10) ** power for suffix, power in _DECIMAL.items()},
}

_SPACE = r"[ \t\r\n]*"
_QUANTITY = r"([0-9]+|[0-9]*\.[0-9]+)(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]))?"
POSITIVE_PATTERN = f"{_SPACE}(?=[0.]*[1-9]){_QUANTITY}{_SPACE}"


def to_millis(text: str) -> int:
    return min(math.ceil(_parse(text) * 1000), LARGEST)


def to_bytes(text: str) -> int:
    return min(math.ceil(_parse(text)), LARGEST)


def from_millis(millis: int) -> str:
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


def from_bytes(count: int) -> str:
    """Formats the count with the largest unit that keeps it exact."""
    units = [suffix for suffix, factor in _FACTORS.items() if factor >= 1 and count % factor == 0]
    unit = max(units, key=_FACTORS.__getitem__)
    return f"{count // _FACTORS[unit]}{unit}"


def _parse(text: str) -> Fraction:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a quantity has at most {MAX_LENGTH} characters")
    found = re.fullmatch(f"{_SPACE}{_QUANTITY}{_SPACE}", text)
    if not found:
        raise ValueError(f"{text!r} is not a quantity such as 750m, 2 or 4Gi")
    number, exponent, suffix = found.groups("")
    # A larger exponent changes no result, and 1e999999999 would take minutes to compute.
    power = max(-2 * MAX_LENGTH, min(int(exponent or 0), 2 * MAX_LENGTH))
    return Fraction(number) * Fraction(10) ** power * _FACTORS[suffix]
