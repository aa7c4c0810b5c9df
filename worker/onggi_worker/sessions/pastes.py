"""Tracks one viewer's bracketed pastes, so that we can close a paste that it leaves open.

Otherwise the program would treat everything that the next viewer types as part of the paste.
"""

_START, _END = b"\x1b[200~", b"\x1b[201~"


class Pastes:
    def __init__(self) -> None:
        self._open = False
        self._tail = b""  # A marker may be split between frames.

    def follow(self, typed: bytes) -> None:
        seen = self._tail + typed
        start, end = seen.rfind(_START), seen.rfind(_END)
        if start != end:
            self._open = start > end
        self._tail = seen[1 - len(_END) :]

    def closing(self) -> bytes:
        """Returns the bytes that end the open paste, less any part of the marker that was sent."""
        if not self._open:
            return b""
        sent = max(size for size in range(len(_END)) if self._tail.endswith(_END[:size]))
        return _END[sent:]
