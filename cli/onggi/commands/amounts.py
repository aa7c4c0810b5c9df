"""Parses token counts, durations and times, as people type them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from onggi.errors import UsageError

_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?"
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"{_NUMBER}|(?:{_NUMBER}[smhd]){{1,4}}")


def tokens(text: str) -> int:
    if found := re.fullmatch(rf"({_NUMBER})([km]?)", text.strip().lower()):
        count = Decimal(found[1]) * _MULTIPLES[found[2]]
        if count > 0 and count == int(count):
            return int(count)
    raise UsageError(f"{text[:80]!r} is not a number of tokens; write 50000, 50k or 1.5m")


def seconds(text: str) -> float:
    if _DURATION.fullmatch(plain := text.strip().lower()):
        parts = re.findall(rf"({_NUMBER})([smhd]?)", plain)
        if total := sum(float(number) * _SECONDS[unit] for number, unit in parts):
            return total
    raise UsageError(f"{text[:80]!r} is not a duration; write 90s, 30m, 1h30m or 2d")


def moment(text: str) -> datetime:
    """Takes a date or time, which is local unless it names a zone, or a duration before now."""
    try:
        if text.strip().lower().endswith(tuple("smhd")):
            return datetime.now(UTC) - timedelta(seconds=seconds(text))
        return datetime.fromisoformat(text.strip()).astimezone()
    except (UsageError, ValueError, OverflowError):
        raise UsageError(f"{text[:80]!r} is not a time; write 30d, 12h or 2026-01-31") from None
