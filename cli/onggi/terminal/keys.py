"""Splits the user's input into what the viewer acts on and what goes to the program as it is.

Ctrl+D leaves. Ctrl+B makes the next Ctrl+D or Ctrl+B an ordinary key. Both are recognised in all
three encodings (plain, kitty, modifyOtherKeys), and neither inside a paste. No I/O happens here.
"""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"


class Signal(enum.Enum):
    LEAVE = enum.auto()
    PASTE_START = enum.auto()
    PASTE_END = enum.auto()


@dataclass(frozen=True)
class Mouse:
    button: int
    column: int
    row: int
    released: bool


Event = bytes | Signal | Mouse

_LEAVE, _PREFIX = ord("d"), ord("b")
_PLAIN = {b"\x04": _LEAVE, b"\x02": _PREFIX}
_TOKEN = re.compile(rb"\x1b\[[0-?]{0,64}[@-~]|[^\x1b\x02\x04]+|.", re.S)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]{0,64})?")
_MOUSE = re.compile(rb"\x1b\[<(\d+);(\d+);(\d+)([Mm])")
_KITTY = re.compile(rb"\x1b\[(\d+)(?::\d*(?::(\d+))?)?(?:;(\d*)(?::(\d))?(?:;[\d:]*)?)?u")
_MODIFY_OTHER_KEYS = re.compile(rb"\x1b\[27;(\d+);(\d+)~")
_CONTROL, _LOCKS = 4, 64 | 128
_MODIFIER_KEYS = range(57441, 57455)
_FOCUS = (b"\x1b[I", b"\x1b[O")


def _decode(token: bytes) -> tuple[int | None, bool]:
    """The key, if Ctrl alone is held with it; and whether this is the press of a real key."""
    if found := _KITTY.fullmatch(token):
        key, modifiers = int(found[1]), int(found[3] or 1)
        if key > 127 and found[2]:
            key = int(found[2])  # On a layout that is not Latin, the key in the same place.
        pressed = found[4] != b"3" and key not in _MODIFIER_KEYS
    elif found := _MODIFY_OTHER_KEYS.fullmatch(token):
        key, modifiers, pressed = int(found[2]), int(found[1]), True
        key += 32 * (ord("A") <= key <= ord("Z"))  # Caps Lock; Shift would show in `modifiers`.
    else:
        return _PLAIN.get(token), token not in _FOCUS
    return key if (modifiers - 1) & ~_LOCKS == _CONTROL else None, pressed


class KeyReader:
    def __init__(self) -> None:
        self._held = b""
        self._prefix = b""
        self._pasting = False

    @property
    def undecided(self) -> bool:
        """Input ended in what may be the Escape key, or a sequence that is still on its way."""
        return bool(self._held) and not self._pasting

    def flush(self) -> list[Event]:
        """Nothing followed, so what was undecided was typed."""
        if not self.undecided:
            return []
        held, self._held = self._held, b""
        return list(self._key(held))

    def feed(self, data: bytes) -> list[Event]:
        data, self._held = self._held + data, b""
        events: list[Event] = []
        at = 0
        while at < len(data):
            if self._pasting:
                at = self._paste(data, at, events)
            elif _UNFINISHED.fullmatch(data, at):
                self._held, at = data[at:], len(data)
            elif token := _TOKEN.match(data, at):
                events += self._key(token[0])
                at = token.end()
        return events

    def _paste(self, data: bytes, at: int, events: list[Event]) -> int:
        if (end := data.find(PASTE_END, at)) >= 0:
            self._pasting = False
            events += filter(None, (data[at:end], Signal.PASTE_END))
            return end + len(PASTE_END)
        escape = data.rfind(b"\x1b", at)
        if escape >= 0 and PASTE_END.startswith(data[escape:]):
            data, self._held = data[:escape], data[escape:]
        events += filter(None, [data[at:]])
        return len(data) + len(self._held)

    def _key(self, token: bytes) -> Iterator[Event]:
        if found := _MOUSE.fullmatch(token):
            yield Mouse(int(found[1]), int(found[2]), int(found[3]), found[4] == b"m")
            return
        key, pressed = _decode(token)
        ours = key in (_LEAVE, _PREFIX)
        if not pressed:
            yield from () if ours else (token,)
            return
        prefix, self._prefix = self._prefix, b""
        if ours and not prefix:
            if key == _LEAVE:
                yield Signal.LEAVE
            else:
                self._prefix = token
            return
        if prefix and not ours:
            yield prefix
        self._pasting = token == PASTE_START
        yield Signal.PASTE_START if self._pasting else token
