"""Small helpers that turn names, numbers and times into text for a message."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot act as a terminal escape."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def listing(names: Sequence[str], most: int = 20) -> str:
    """Gives indented lines that name the first few, for use inside a note or an error."""
    lines = [f"  {printable(name)}" for name in names[:most]]
    if len(names) > most:
        lines.append(f"  and {len(names) - most} more")
    return "\n".join(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def local_time(moment: str) -> str:
    from datetime import datetime

    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
