"""The hosts that a workspace was last refused, noted on its row as its log is copied.

A listing therefore reads no log, however long those are and however many workspaces it has.
"""

from collections.abc import Iterable

from onggi_common.channel.framing import Message

# More than are listed, so that some remain when the newest have been granted.
MOST_KEPT = 20
# These reasons refuse a destination. The others concern one connection, or are temporary.
GRANTABLE = ("not-listed", "declined")
_BLOCKING = (*GRANTABLE, "denied", "denied-address", "internal-address", "closed")


def updated(blocked: list[Message], decisions: Iterable[Message]) -> list[Message]:
    """`blocked` and the result are newest first; `decisions` are oldest first."""
    latest = {(each["host"], each["port"]): each for each in reversed(blocked)}
    for each in decisions:
        destination = (each["host"], each["port"])
        if each["allowed"] or each["reason"] in _BLOCKING:
            latest.pop(destination, None)
        if each["reason"] in _BLOCKING:
            latest[destination] = each
    return list(reversed(latest.values()))[:MOST_KEPT]
