"""Follows one viewer's bracketed pastes, so that one which it leaves open can be closed.

Otherwise the program would take all that the next viewer types as more of the paste.
"""

_START, _END = b"\x1b[200~", b"\x1b[201~"


class Pastes:
    def __init__(self) -> None:
        self._open = False
        self._tail = b""  # a marker may be split between frames

    def follow(self, typed: bytes) -> None:
        seen = self._tail + typed
        start, end = seen.rfind(_START), seen.rfind(_END)
        if start != end:
            self._open = start > end
        self._tail = seen[1 - len(_END) :]

    def closing(self) -> bytes:
        """What ends the open paste, less any of the marker that was already sent."""
        if not self._open:
            return b""
        sent = max(size for size in range(len(_END)) if self._tail.endswith(_END[:size]))
        return _END[sent:]
