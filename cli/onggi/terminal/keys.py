"""Splits the user's input into what the viewer acts on and what goes to the program unchanged.

The viewer has two keys. One leaves. The other is a prefix: the key after it is a command, unless it
is one of these two, which is then sent to the program. Both are recognised in all three encodings
(plain, kitty and modifyOtherKeys), and neither is recognised inside a paste. No I/O happens here.
"""

import enum
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onggi.state.config import Keys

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


@dataclass(frozen=True)
class Command:
    key: str


Event = bytes | Signal | Mouse | Command

_COMMANDS = {*"cnprx[?123456789", "escape"}
_SEQUENCE = rb"\x1b\[[0-?]{0,64}[@-~]|\x1bO[A-Z]"
_TOKEN = re.compile(_SEQUENCE + rb"|[^\x00-\x1f]+|.", re.S)
_ONE_KEY = re.compile(_SEQUENCE + rb"|[\xc0-\xff][\x80-\xbf]*|.", re.S)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]{0,64}|O)?")
_MOUSE = re.compile(rb"\x1b\[<(\d+);(\d+);(\d+)([Mm])")
_KITTY = re.compile(rb"\x1b\[(\d+)(?::(\d*)(?::(\d+))?)?(?:;(\d*)(?::(\d))?(?:;(\d*)[\d:]*)?)?u")
_MODIFY_OTHER_KEYS = re.compile(rb"\x1b\[27;(\d+);(\d+)~")
_FUNCTION_KEY = re.compile(rb"\x1b[\[O](\d*)(?:;\d+(?::(\d))?)?([A-Z~])")
_SHIFT, _CONTROL, _LOCKS = 1, 4, 64 | 128
_MODIFIER_KEYS = {*range(57358, 57361), *range(57441, 57455)}
_FOCUS = (b"\x1b[I", b"\x1b[O")
_NAMED = {27: "escape", 13: "enter"}
_FUNCTIONS = {b"A": "up", b"B": "down", b"H": "home", b"F": "end"}
_FUNCTIONS |= {b"1": "home", b"4": "end", b"5": "page up", b"6": "page down"}
_FUNCTIONS |= {b"18": "F7", b"19": "F8", b"20": "F9"}


class Key(NamedTuple):
    # The name is a character, "ctrl+" and a character, or a word such as "escape". It is empty for
    # any other key.
    name: str
    # This is False for a release, a modifier by itself or a focus report.
    pressed: bool = True


def split_key(data: bytes) -> tuple[Key, bytes]:
    """Gives the first key in `data`, and the bytes after it."""
    token = found[0] if (found := _ONE_KEY.match(data)) else b""
    return _decode(token), data[len(token) :]


@functools.lru_cache(maxsize=256)
def _decode(token: bytes) -> Key:
    if found := _KITTY.fullmatch(token):
        code, modifiers = int(found[1]), (int(found[4] or 1) - 1) & ~_LOCKS
        pressed = found[5] != b"3" and code not in _MODIFIER_KEYS
        if code > 127 and found[3]:
            # On a layout that is not Latin, this is the Latin key in the same place.
            code = int(found[3])
        elif not modifiers & _CONTROL and (typed := found[6] or found[2]):
            code = int(typed)
        elif modifiers == _SHIFT and code == ord("/"):
            code = ord("?")  # The terminal was not asked to report the shifted character.
        return Key(_name(code, modifiers), pressed)
    if found := _MODIFY_OTHER_KEYS.fullmatch(token):
        return Key(_name(int(found[2]), (int(found[1]) - 1) & ~_LOCKS))
    if token in _FOCUS:
        return Key("", pressed=False)
    if found := _FUNCTION_KEY.fullmatch(token):
        name = _FUNCTIONS.get(found[1] if found[3] == b"~" else found[3], "")
        return Key(name, found[2] != b"3")
    if len(token) != 1:
        return Key("")
    if token[0] < 32 and token[0] not in _NAMED:
        return Key(_name(token[0] + 64 if token[0] else ord(" "), _CONTROL))
    return Key(_name(token[0], 0))


def _name(code: int, modifiers: int) -> str:
    if code > 126:
        return ""
    if modifiers == _CONTROL:
        return f"ctrl+{chr(code).lower()}"  # A capital is Caps Lock; Shift shows in `modifiers`.
    if modifiers == _SHIFT:
        return chr(code).upper()
    return "" if modifiers else _NAMED.get(code, chr(code))


class KeyReader:
    def __init__(self, keys: Keys) -> None:
        self._leave_key, self._prefix_key = f"ctrl+{keys.leave}", f"ctrl+{keys.prefix}"
        self._held = b""
        self._prefix = b""
        self._command = ""
        self._pasting = False

    @property
    def awaits_command(self) -> bool:
        return bool(self._prefix)

    @property
    def undecided(self) -> bool:
        """Tells whether input ended in what may be the Escape key or the start of a sequence."""
        return bool(self._held) and not self._pasting

    def flush(self) -> list[Event]:
        """Takes the undecided bytes as a key, since nothing has followed them."""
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
        (key, pressed), rest = split_key(token)
        ours = key in (self._leave_key, self._prefix_key)
        if not pressed:
            yield from () if ours or (key and key == self._command) else (token,)
            return
        prefix, self._prefix, self._command = self._prefix, b"", ""
        if ours and not prefix:
            if key == self._leave_key:
                yield Signal.LEAVE
            else:
                self._prefix = token
        elif prefix and key in _COMMANDS:
            self._command = "" if rest else key
            yield from filter(None, (Command(key), rest))
        else:
            if prefix and not ours:
                yield prefix
            self._pasting = token == PASTE_START
            yield Signal.PASTE_START if self._pasting else token
