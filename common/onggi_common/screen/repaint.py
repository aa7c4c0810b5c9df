"""Writes the bytes that bring any terminal of the same size to an emulator's state.

libghostty's formatter gives the scrollback and the state that has no getter. The visible rows are
drawn here, as the formatter drops blank rows and their colours.
"""

import re

from pyghostty import Terminal, lib

from onggi_common.screen import native
from onggi_common.screen.rows import RowReader

# CAN ends whatever sequence the receiver was in the middle of.
RESET = b"\x18\x1bc\x1b[3J"
# An unknown OSC, which swallows the rest of a sequence whose start is lost.
_SWALLOW = b"\x1b]99999;"

# Mouse modes rise, so that a terminal which lacks one keeps the best that it has.
_OFF_BY_DEFAULT = (1, 5, 9, 45, 66, 67, 1000, 1002, 1003, 1004, 1005, 1015, 1006, 1016, 2004)
_OFF_BY_DEFAULT_REPORTS = (2031, 2048)
_ON_BY_DEFAULT = (7, 25)
_ANSI_MODES = (4, 20)
_ORIGIN, _SIDE_MARGINS, _GRAPHEME_CLUSTERS = 6, 69, 2027
_BLANK_ROWS_KEPT = 200


def repaint(terminal: Terminal, reader: RowReader, *, scrollback: bool) -> bytes:
    parts = [RESET, _set_modes(terminal, _GRAPHEME_CLUSTERS)]
    if terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_PRIMARY:
        parts.append(_contents(terminal, reader, scrollback))
    else:
        parts += [_hidden_primary(terminal, scrollback), b"\x1b[?1049h\x1b[0m\x1b[2J"]
        parts.append(_contents(terminal, reader, scrollback=False))
    parts += [native.format_state(terminal, "tabstops"), _cursor(terminal), _modes(terminal)]
    if shape := reader.cursor_shape():
        parts.append(b"\x1b[%d q" % shape)
    unfinished = native.unfinished_sequence(terminal)
    return b"".join([*parts, _SWALLOW if unfinished is None else unfinished])


def _hidden_primary(terminal: Terminal, scrollback: bool) -> bytes:
    """Only the active screen can be read, so leave the alternate one in a copy."""
    if (copy := native.clone(terminal)) is None:
        return b""
    with copy:
        copy.feed(b"\x18\x1b[?1049l")
        contents = _contents(copy, RowReader(copy), scrollback)
        return contents + native.format_state(copy, "cursor", "style", "kitty_keyboard")


def _contents(terminal: Terminal, reader: RowReader, scrollback: bool) -> bytes:
    cols, height = terminal.size
    rows = reader.read(cols, everything=True, anchored=False)
    parts, flowing = [], False
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        if row.text and not flowing:
            parts.append(f"\x1b[{row.y + 1}H")
        parts.append(row.text)
        # Running over the edge marks the line as wrapped, so that it is copied as one.
        flowing = row.wraps and row.width == cols and bool(following and following.text)
    return (_scrollback(terminal, height) if scrollback else b"") + "".join(parts).encode()


def _scrollback(terminal: Terminal, height: int) -> bytes:
    count: int = terminal.get("scrollback_rows", "size_t")
    if not count:
        return b""
    tail = min(count, _BLANK_ROWS_KEPT)
    written = native.format_rows(terminal, count - tail, count - 1, unwrap=False).count(b"\n") + 1
    text = native.format_rows(terminal, 0, count - 1, unwrap=True)
    return text + b"\x1b[0m" + b"\r\n" * (tail - written + height)


def _cursor(terminal: Terminal) -> bytes:
    """Margins, the cursor and its pen. Setting margins or the origin moves the cursor."""
    margins = native.format_state(terminal, "scrolling_region")
    pen = native.format_state(terminal, "cursor", "style", "protection", "charsets")
    state = _set_modes(terminal, _SIDE_MARGINS) + margins + pen
    if terminal.mode(_ORIGIN):
        x, y = terminal.cursor
        top, left = (re.search(rb"\[(\d+);\d+" + final, margins) for final in (b"r", b"s"))
        row, column = y + 2 - int(top[1] if top else 1), x + 2 - int(left[1] if left else 1)
        state += b"\x1b[?6h\x1b[%d;%dH" % (row, column)
    return state


def _modes(terminal: Terminal) -> bytes:
    return b"".join(
        [
            _set_modes(terminal, *_OFF_BY_DEFAULT, *_OFF_BY_DEFAULT_REPORTS),
            *(b"\x1b[?%dl" % mode for mode in _ON_BY_DEFAULT if not terminal.mode(mode)),
            *(b"\x1b[%dh" % mode for mode in _ANSI_MODES if terminal.mode(mode, ansi=True)),
            native.format_state(terminal, "keyboard", "kitty_keyboard"),
        ]
    )


def _set_modes(terminal: Terminal, *modes: int) -> bytes:
    return b"".join(b"\x1b[?%dh" % mode for mode in modes if terminal.mode(mode))
