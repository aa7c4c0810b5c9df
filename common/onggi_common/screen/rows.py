"""Turns the emulator's cells into rows of text and colour sequences.

Every byte is generated here from a cell's numbers, so nothing that a program wrote can pass as an
escape sequence. We read a row of cells at a time as 64-bit words, since a C call for each cell
would be slow.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from onggi_common.screen.ghostty import Terminal, check, ffi, init_sized, lib
from onggi_common.screen.native import handle

# A cell's bits, as `ghostty_type_json` describes them: kind 0-1, content 2-25, style 26-41 and
# width 42-43.
_GRAPHEME, _PALETTE_BLANK, _RGB_BLANK = 1, 2, 3
_WIDE, _SPACER_TAIL, _SPACER_HEAD = 1, 2, 3
_ALL_BUT_CONTENT = (1 << 44) - (1 << 26) + 3

_ATTRIBUTES = {
    "bold": 1,
    "faint": 2,
    "italic": 3,
    "blink": 5,
    "inverse": 7,
    "invisible": 8,
    "strikethrough": 9,
    "overline": 53,
}
# An empty cell holds 0, and the emulator lets DEL into cells.
_BLANKED = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")
PLAIN = "\x1b[0m"


class Row(NamedTuple):
    y: int
    # The text starts and ends in the plain style.
    text: str
    # How many cells the text covers; the rest are empty.
    width: int
    wraps: bool


def _colour(colour: Any, base: int) -> str:
    """`base` is 30 for the foreground, 40 for the background and 50 for the underline."""
    if colour.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE:
        return _palette_colour(colour.value.palette, base)
    if colour.tag == lib.GHOSTTY_STYLE_COLOR_RGB:
        rgb = colour.value.rgb
        return f";{base + 8};2;{rgb.r};{rgb.g};{rgb.b}"
    return ""


def _palette_colour(index: int, base: int) -> str:
    if index >= 16 or base == 50:
        return f";{base + 8};5;{index}"
    return f";{base + index}" if index < 8 else f";{base + 52 + index}"


def blank_style(cell: int) -> str:
    """The style of a cell that was erased in a colour."""
    red, green, blue = (cell >> 2) & 255, (cell >> 10) & 255, (cell >> 18) & 255
    if cell & 3 == _PALETTE_BLANK:
        return f"\x1b[0{_palette_colour(red, 40)}m"
    return f"\x1b[0;48;2;{red};{green};{blue}m"


def _owned(kind: str, name: str) -> Any:
    out = ffi.new(f"Ghostty{kind}*")
    check(getattr(lib, f"ghostty_{name}_new")(ffi.NULL, out), name)
    return ffi.gc(out[0], getattr(lib, f"ghostty_{name}_free"))


class RowReader:
    """Reads the visible rows. That clears their dirty flags, so a terminal has only one reader."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._state = _owned("RenderState", "render_state")
        self._rows = _owned("RenderStateRowIterator", "render_state_row_iterator")
        self._cells = _owned("RenderStateRowCells", "render_state_row_cells")
        self._style = init_sized("GhosttyStyle")
        self._cursor = init_sized("GhosttyRenderStateCursor")

    def cursor_shape(self) -> int:
        """The DECSCUSR number, as of the last `read`; 0 if the program has chosen none."""
        lib.ghostty_render_state_get(
            self._state, lib.GHOSTTY_RENDER_STATE_DATA_CURSOR, self._cursor
        )
        steady = {
            lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BLOCK: 2,
            lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE: 4,
            lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR: 6,
        }.get(self._cursor.visual_style)
        return steady - int(self._cursor.blinking) if steady else 0

    def read(self, cols: int, *, everything: bool) -> list[Row]:
        """Returns the rows that changed since the last call, or all of them, cut to `cols`.

        The column is set again after each character on whose width terminals disagree.
        """
        check(lib.ghostty_render_state_update(self._state, handle(self._terminal)), "render")
        rows = ffi.new("GhosttyRenderStateRowIterator*", self._rows)
        lib.ghostty_render_state_get(self._state, lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, rows)
        found = [self._row(y, cols) for y in self._positions(everything)]
        lib.ghostty_render_state_clean(self._state)
        return found

    def _positions(self, everything: bool) -> Iterator[int]:
        if everything:
            step = lib.ghostty_render_state_row_iterator_next
            yield from itertools.takewhile(lambda _: step(self._rows), itertools.count())
        else:
            y = ffi.new("uint16_t*")
            while lib.ghostty_render_state_row_iterator_next_dirty(self._rows, y):
                yield y[0]

    def _row(self, y: int, cols: int) -> Row:
        view, raw, wraps = ffi.new("GhosttyCellsView*"), ffi.new("GhosttyRow*"), ffi.new("bool*")
        cursor = ffi.new("GhosttyRenderStateRowCells*", self._cells)
        get = lib.ghostty_render_state_row_get
        check(get(self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, view), "cells")
        get(self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS, cursor)
        get(self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_RAW, raw)
        lib.ghostty_row_get(raw[0], lib.GHOSTTY_ROW_DATA_WRAP, wraps)
        used = len(ffi.buffer(view.ptr, min(view.len, cols) * 8)[:].rstrip(b"\0"))
        cells = ffi.unpack(view.ptr, (used + 7) // 8)
        if cells and (cells[-1] >> 42) & 3 in (_WIDE, _SPACER_HEAD):
            cells.pop()  # Drop half a wide character, or the gap left by one that wrapped.
        parts, current = [], PLAIN
        for style, text in self._runs(cells):
            parts.append(text if style == current else style + text)
            current = style
        if current != PLAIN:
            parts.append(PLAIN)
        return Row(y, "".join(parts), len(cells), wraps[0])

    def _runs(self, cells: list[int]) -> Iterator[tuple[str, str]]:
        x = 0
        styles = {0: PLAIN}
        for key, group in itertools.groupby(cells, _ALL_BUT_CONTENT.__and__):
            run = list(group)
            start, x = x, x + len(run)
            kind, style_id, width = key & 3, (key >> 26) & 0xFFFF, key >> 42
            if width == _SPACER_TAIL:
                continue
            if kind in (_PALETTE_BLANK, _RGB_BLANK):
                for cell, same in itertools.groupby(run):
                    yield blank_style(cell), " " * len(list(same))
                continue
            if style_id not in styles:
                styles[style_id] = self._style_at(start)
            if kind == _GRAPHEME:
                text = "".join(map(self._grapheme_at, range(start, x)))
            else:
                text = "".join([chr((cell >> 2) & 0x1FFFFF) for cell in run])
            text = text.translate(_BLANKED)
            if kind == _GRAPHEME or width == _WIDE:
                text += f"\x1b[{x + 1 + (width == _WIDE)}G"
            yield styles[style_id], text

    def _cell(self, x: int, what: int, out: Any) -> Any:
        lib.ghostty_render_state_row_cells_select(self._cells, x)
        check(lib.ghostty_render_state_row_cells_get(self._cells, what, out), "cell")
        return out

    def _grapheme_at(self, x: int) -> str:
        length = self._cell(
            x, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_LEN, ffi.new("uint32_t*")
        )
        points = ffi.new("uint32_t[]", length[0])
        self._cell(x, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_GRAPHEMES_BUF, points)
        return "".join(map(chr, points))

    def _style_at(self, x: int) -> str:
        style = self._cell(x, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_STYLE, self._style)
        codes = "".join(f";{code}" for name, code in _ATTRIBUTES.items() if getattr(style, name))
        if style.underline:
            codes += ";4" if style.underline == 1 else f";4:{style.underline}"
        codes += _colour(style.fg_color, 30) + _colour(style.bg_color, 40)
        return f"\x1b[0{codes}{_colour(style.underline_color, 50)}m"
