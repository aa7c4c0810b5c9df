"""Writes the bytes that bring any terminal of the same size to an emulator's state.

Much of that state has no getter: the hidden screen, the saved cursors and modes, and the stack of
kitty keyboard flags. So we tell a copy of the emulator to restore or pop each, and then read it.

A repaint carries:

- for each of the two screens: text, styles, erased colours, links, protected cells, soft wraps, the
  saved cursor, and the stack of kitty keyboard flags;
- for the cursor: position, pending wrap, shape, pen, charsets, and the last character, for REP;
- for the terminal: scrollback, margins, tab stops, modes and saved modes, redefined colours, the
  title, and a sequence or character that is half written.

It leaves out shell prompt marks (OSC 133), a pending single shift, ISO protection (ESC V), and a
sequence past 1 MiB. It also leaves out three states that no ordinary sequence sets: a pending wrap
away from the margin, a cursor outside the margins in origin mode, and a wrap out of the bottom row.
"""

import re
from typing import NamedTuple

from onggi_common.screen import native
from onggi_common.screen.contents import Contents
from onggi_common.screen.copies import copy_of
from onggi_common.screen.ghostty import Terminal, ffi, lib

# CAN ends whatever sequence the receiver was in the middle of.
RESET = b"\x18\x1bc\x1b[3J"
# An unknown OSC, which swallows the rest of a sequence whose start is lost.
_SWALLOW = b"\x1b]99999;"
_PLAIN_CHARSETS = b"\x1b(B\x1b)B\x1b*B\x1b+B\x0f"
_PLAIN_PEN = b'\x1b[?6l\x1b[0m\x1b[0"q' + _PLAIN_CHARSETS

# Mouse modes are in order of capability, so a terminal that lacks one keeps the best that it has.
_MOUSE_MODES = (9, 1000, 1002, 1003, 1005, 1015, 1006, 1016)
_OFF_BY_DEFAULT = (1, 5, 12, 45, 66, 67, *_MOUSE_MODES, 1004, 1039, 1045, 2004, 2026, 2027, 2031)
_ON_BY_DEFAULT = (7, 25, 1007, 1035, 1036)
_MODES = (*_OFF_BY_DEFAULT, *_ON_BY_DEFAULT)
_ANSI_MODES = (4, 20)
_ORIGIN, _SIDE_MARGINS, _SIZE_REPORTS = 6, 69, 2048
_KITTY_STACK_DEPTH = 8


class _Position(NamedTuple):
    x: int
    y: int
    about_to_wrap: bool
    origin: bool

    @classmethod
    def of(cls, terminal: Terminal) -> "_Position":
        x, y = terminal.cursor
        return cls(x, y, terminal.get("cursor_pending_wrap", "bool"), terminal.mode(_ORIGIN))


def make_copyable(terminal: Terminal) -> bytes:
    """Prepares the terminal for copying, and returns the unfinished sequence that it is parsing."""
    if (unfinished := native.unfinished_sequence(terminal)) is None:
        # The sequence is too long to send, and the terminal cannot be copied in the middle of it.
        terminal.feed(b"\x18" + _SWALLOW)
        unfinished = _SWALLOW
    return unfinished


def repaint(terminal: Terminal, *, scrollback: bool) -> bytes:
    unfinished = make_copyable(terminal)
    with copy_of(terminal, scrollback=scrollback) as copy:
        screens = _screens(terminal, copy, scrollback)
        saved_modes = _saved_modes(copy)
    tab_stops = native.format_state(terminal, "tabstops")
    parts = [RESET, _colours(terminal), _title(terminal), tab_stops, saved_modes, screens]
    return b"".join([*parts, _modes(terminal), unfinished])


def _screens(terminal: Terminal, copy: Terminal, scrollback: bool) -> bytes:
    """Returns the output for the hidden screen, then for the active one with margins and cursor."""
    on_primary = terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_PRIMARY
    contents = Contents(copy)
    rows, shape = contents.everything(scrollback=scrollback), _shape(contents)
    place = _Position.of(terminal)
    character = contents.character_at(max(place.x - (not place.about_to_wrap), 0), place.y)
    copy.feed(b"\x18")
    previous = _as_typed(terminal, copy, character)
    saved_place, saved = _saved_state(copy)
    in_use = saved + rows + _cursor(terminal, previous, saved_place)

    copy.feed(b"\x1b[?47h" if on_primary else b"\x1b[?1049l")
    contents = Contents(copy)
    rows, hidden_shape = contents.everything(scrollback=scrollback), _shape(contents)
    hidden = _saved_state(copy)[1] + rows
    if on_primary:
        return (hidden and b"\x1b[?47h%b\x1b[?47l\x1b[H" % hidden) + in_use + shape
    # Mode 1049 saves the cursor, so first restore the cursor that is already saved.
    mode = next(filter(terminal.mode, (1049, 1047)), 47)
    switch = b"%b\x1b8\x1b[?%dh%b\x1b[2J\x1b[H" % (hidden_shape, mode, _PLAIN_PEN)
    return hidden + switch + in_use + (shape or (hidden_shape and b"\x1b[0 q"))


def _shape(contents: Contents) -> bytes:
    return b"\x1b[%d q" % shape if (shape := contents.cursor_shape()) else b""


def _as_typed(
    terminal: Terminal, copy: Terminal, character: tuple[int, str, str]
) -> tuple[int, bytes, bool]:
    """Converts a line-drawing character back to the letter that made it, which REP would repeat."""
    x, written, text = character
    if text and (charsets := native.format_state(terminal, "charsets")):
        copy.feed(b"\x1b[?6l\x1b[?69l\x1b[H\x1b[2J\x1b[b" + _PLAIN_CHARSETS + b"\x1b[b")
        shown = copy.text()
        if len(shown) == 2 and shown[0] == text != shown[1] and shown[1].isascii():
            return x, charsets + written.replace(text, shown[1]).encode(), True
    return x, written.encode(), bool(text)


def _saved_state(copy: Terminal) -> tuple[_Position, bytes]:
    """Returns the saved cursor, and output that restores it and the kitty flags.

    The output expects a blank screen, and leaves it blank.
    """
    stack = []
    for _ in range(_KITTY_STACK_DEPTH):
        stack.append(copy.get("kitty_keyboard_flags", "uint8_t"))
        copy.feed(b"\x1b[<u")
    state = b"".join(b"\x1b[>%du" % flags for flags in bytes(stack[::-1]).lstrip(b"\0"))
    copy.feed(b"\x1b8")
    place = _Position.of(copy)
    pen = native.format_state(copy, "style", "protection", "charsets").removeprefix(b"\x1b[0m")
    if any(place) or pen:
        state += b"\x1b[?6h" * place.origin + b"\x1b[%d;%dH" % (place.y + 1, place.x + 1)
        state += b" " * place.about_to_wrap + pen + b"\x1b7\x1b[0m\x1b[2K" + _PLAIN_PEN + b"\x1b[H"
    return place, state


def _cursor(terminal: Terminal, previous: tuple[int, bytes, bool], saved: _Position) -> bytes:
    """Restores the margins, cursor and pen. Setting margins or origin mode moves the cursor."""
    place = _Position.of(terminal)
    margins = native.format_state(terminal, "scrolling_region")
    (top, bottom), (left, right) = (
        map(int, found.groups()) if (found := re.search(rb"\[(\d+);(\d+)" + final, margins))
        else (1, whole)
        for final, whole in zip((b"r", b"s"), terminal.size[::-1], strict=True)
    )  # fmt: skip
    state: bytes = (
        b"\x1b[?69h" * terminal.mode(_SIDE_MARGINS) + margins + b"\x1b[?6h" * place.origin
    )

    def move(x: int) -> bytes:
        row, column = (place.y + 2 - top, x + 2 - left) if place.origin else (place.y + 1, x + 1)
        return b"\x1b[%d;%dH" % (max(row, 1), max(column, 1))

    # Writing the last character again restores a pending wrap, and tells REP what to repeat.
    x, character, is_text = previous
    reachable = not place.origin or (top <= place.y + 1 <= bottom and left <= x + 1 <= right)
    at_edge = place.x + 1 in (right, terminal.size[0])
    if reachable and (is_text or (place.about_to_wrap and at_edge and place != saved)):
        state += move(x) + character
    if place == saved:
        state += b"\x1b8"
    elif not (place.about_to_wrap and at_edge and reachable):
        state += move(place.x)
    pen = native.format_state(terminal, "style", "protection", "charsets", "hyperlink")
    return state + b'\x1b[0m\x1b[0"q' + _PLAIN_CHARSETS + pen


def _changed_modes(terminal: Terminal) -> list[int]:
    return [mode for mode in _MODES if terminal.mode(mode) != (mode in _ON_BY_DEFAULT)]


def _switch(modes: list[int], *, to_default: bool) -> bytes:
    return b"".join(
        b"\x1b[?%d%b" % (mode, b"h" if (mode in _ON_BY_DEFAULT) == to_default else b"l")
        for mode in modes
    )


def _saved_modes(copy: Terminal) -> bytes:
    copy.feed(b"".join(b"\x1b[?%dr" % mode for mode in _MODES))
    modes = _changed_modes(copy)
    save = b"".join(b"\x1b[?%ds" % mode for mode in modes)
    return _switch(modes, to_default=False) + save + _switch(modes, to_default=True)


def _modes(terminal: Terminal) -> bytes:
    return b"".join(
        [
            _switch(_changed_modes(terminal), to_default=False),
            b"\x1b[?2048h" * terminal.mode(_SIZE_REPORTS),
            *(b"\x1b[%dh" % mode for mode in _ANSI_MODES if terminal.mode(mode, ansi=True)),
            native.format_state(terminal, "keyboard"),
        ]
    )


def _colours(terminal: Terminal) -> bytes:
    """The colours that the program has redefined."""

    def read(name: str) -> list[bytes]:
        colours, key = (
            ffi.new("GhosttyColorRgb[256]"),
            getattr(lib, f"GHOSTTY_TERMINAL_DATA_{name}"),
        )
        lib.ghostty_terminal_get(native.handle(terminal), key, colours)
        raw = ffi.buffer(colours)[:]
        return [raw[start : start + 3] for start in range(0, len(raw), 3)]

    commands = {
        "PALETTE": [b"4;%d" % index for index in range(256)],
        "FOREGROUND": [b"10"],
        "BACKGROUND": [b"11"],
        "CURSOR": [b"12"],
    }
    return b"".join(
        b"\x1b]%b;rgb:%b\x1b\\" % (command, colour.hex("/").encode())
        for name, each in commands.items()
        for command, colour, default in zip(
            each, read(f"COLOR_{name}"), read(f"COLOR_{name}_DEFAULT"), strict=False
        )
        if colour != default
    )


def _title(terminal: Terminal) -> bytes:
    title = ffi.new("GhosttyString*")
    lib.ghostty_terminal_get(native.handle(terminal), lib.GHOSTTY_TERMINAL_DATA_TITLE, title)
    return b"\x1b]2;%b\x1b\\" % ffi.buffer(title.ptr, title.len)[:] if title.len else b""
