"""Writes a screen's rows from the top down, as output that reproduces every cell exactly.

An empty cell stays empty, and a wrapped line stays wrapped. libghostty's formatter is far faster,
but it loses erased colours, links and the edges of wraps, so we use it only for plain scrollback.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from onggi_common.screen import native
from onggi_common.screen.ghostty import Terminal, check, ffi, lib
from onggi_common.screen.rows import PLAIN, RowReader, blank_style

# `rows` lists a cell's bits. Bit 44 also marks a cell as protected, and bit 45 as a link.
_GRAPHEME, _WIDE, _SPACER_TAIL, _SPACER_HEAD = 1, 1, 2, 3
_PROTECTED, _LINKED = 1 << 44, 1 << 45
_CONTENT, _LOOK = (1 << 26) - 4, (1 << 46) - (1 << 26) + 3
_STYLE = 0xFFFF << 26
_WITHOUT_KIND, _WITHOUT_MARKS = bytes(range(0, 256, 4)), bytes(n for n in range(256) if not n & 48)
_EMPTY = bytes(8)
_WIDE_SPACE = "\u3000"
# Under a line-drawing charset, a wide character leaves a plain space that is two cells wide.
_WIDENED_SPACE = re.compile(rb"\x80\0\0..\x04", re.DOTALL)
_TAKES_NO_ROOM = ("Mn", "Me", "Cf")


class _Line(NamedTuple):
    y: int
    # None means that libghostty's formatter writes this row.
    text: str | None
    wraps: bool
    first: int
    last: int
    # The style of the gap that a wide character left by wrapping.
    gap_style: str
    # Whether the row above may wrap straight into this one. A wrap that scrolls fills the new row
    # with the pen's background.
    can_be_flowed_into: bool


def _width(cell: int) -> int:
    return (cell >> 42) & 3


def _is_text(cell: int) -> bool:
    return cell & 3 <= _GRAPHEME and bool(cell & _CONTENT or _width(cell) == _SPACER_TAIL)


class Contents(RowReader):
    """Reads a terminal's contents. This moves the terminal's viewport, so give it a copy."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__(terminal)
        self._view = ffi.new("GhosttyCellsView*")
        self._cells_out = ffi.new("GhosttyRenderStateRowCells*", self._cells)

    def everything(self, *, scrollback: bool) -> bytes:
        """Returns all rows, for a blank screen with a plain pen, no margins and the cursor home."""
        count, height = self._terminal.get("scrollback_rows", "size_t"), self._terminal.size[1]
        lines = list(self._lines(0 if scrollback else count, count))
        parts, start = [], None
        for line, below in zip(lines, [*lines[1:], None], strict=True):
            joint = self._joint(line, below, height) if below else ""
            if line.text is not None:
                parts.append((line.text + joint).encode())
                continue
            start = line.y if start is None else start
            if not below or below.text is not None or joint not in ("", "\r\n"):
                text = native.format_rows(self._terminal, start, line.y, unwrap=True)
                parts.append(text + (PLAIN + joint).encode())
                start = None
        return b"".join(parts).rstrip(b"\r\n") if len(lines) == height else b"".join(parts)

    def character_at(self, x: int, y: int) -> tuple[int, str, str]:
        """Returns the character's first column, the output that writes it, and its text, if any."""
        top = self._terminal.get("scrollback_rows", "size_t")
        next(itertools.islice(self._visit(top), y, None))
        cells = self._raw().ptr
        if _width(cells[x]) == _SPACER_TAIL:
            x -= 1
        if not _is_text(cells[x]):
            return x, (blank_style(cells[x]) if cells[x] & 2 else PLAIN) + " ", ""
        return x, self._write(top + y, [cells[x]], x), self._grapheme_at(x)

    def _visit(self, top: int) -> Iterator[int]:
        native.scroll_to(self._terminal, top)
        check(lib.ghostty_render_state_update(self._state, native.handle(self._terminal)), "render")
        rows = ffi.new("GhosttyRenderStateRowIterator*", self._rows)
        lib.ghostty_render_state_get(self._state, lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, rows)
        return (top + y for y in self._positions(everything=True))

    def _raw(self) -> Any:
        get = lib.ghostty_render_state_row_get
        check(get(self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, self._view), "cells")
        get(self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS, self._cells_out)
        return self._view

    def _lines(self, first: int, screen: int) -> Iterator[_Line]:
        height = self._terminal.size[1]
        row, wraps, continues = ffi.new("GhosttyRow*"), ffi.new("bool*"), False
        for top in [*range(first, screen, height), screen]:
            for y in self._visit(top):
                if top < screen <= y:
                    break
                lib.ghostty_render_state_row_get(
                    self._rows, lib.GHOSTTY_RENDER_STATE_ROW_DATA_RAW, row
                )
                lib.ghostty_row_get(row[0], lib.GHOSTTY_ROW_DATA_WRAP, wraps)
                view = self._raw()
                raw, cells = ffi.buffer(view.ptr, view.len * 8)[:], view.ptr
                text: str | None = None
                if y >= screen or not self._is_plain(raw):
                    text = self._write(y, ffi.unpack(cells, (len(raw.rstrip(b"\0")) + 7) // 8))
                flows = (
                    continues
                    and _is_text(cells[0])
                    and (_EMPTY not in raw or self._starts_without_background())
                )
                continues = wraps[0]
                last = cells[view.len - 1]
                gap = self._style_at(view.len - 1) if _width(last) == _SPACER_HEAD else ""
                yield _Line(y, text, continues, cells[0], last, gap, flows)

    @staticmethod
    def _is_plain(raw: bytes) -> bool:
        kinds, marks = raw[::8], raw[5::8]
        if kinds.translate(None, _WITHOUT_KIND) or marks.translate(None, _WITHOUT_MARKS):
            return False
        if (marks[-1] >> 2) & 3 == _SPACER_HEAD or (
            b"\x04" in marks and _WIDENED_SPACE.search(raw)
        ):
            return False
        # The formatter would fill a gap with spaces in the style before it.
        used = kinds.rstrip(b"\0")
        return bool(used) and not (b"\0" in used and any(raw[3::8]))

    def _starts_without_background(self) -> bool:
        style = self._cell(0, lib.GHOSTTY_RENDER_STATE_ROW_CELLS_DATA_STYLE, self._style)
        return bool(style.bg_color.tag == lib.GHOSTTY_STYLE_COLOR_NONE)

    def _joint(self, line: _Line, below: _Line, height: int) -> str:
        """Returns the output that moves from the end of a row's text to the next row's start."""
        if not line.wraps:
            return "\r\n"
        edge = f"\x1b[{self._terminal.size[0]}G"
        if _width(line.last) == _SPACER_HEAD and _width(below.first) == _WIDE:
            return f"{edge}{line.gap_style}{_protected_as(line.last, _WIDE_SPACE)}{PLAIN}\x1b[K\r"
        if _is_text(line.last):
            return "" if below.can_be_flowed_into else " \r\x1b[X"
        if height == 1:
            return "\r\n"
        # Only text causes a wrap, so we write spaces. ICH then removes them, since erasing would
        # undo the wrap.
        colour = blank_style(line.last) if line.last & 2 else ""
        return f"{edge}  \r\x1b[X\x1b[A{edge}{colour}\x1b[@{PLAIN}\r\n"

    def _write(self, y: int, cells: list[int], x: int = 0) -> str:
        parts, pen, styles = [], PLAIN, {0: PLAIN}
        for (look, is_text), group in itertools.groupby(
            cells, lambda cell: (cell & _LOOK, bool(cell & _CONTENT))
        ):
            run = list(group)
            start, x = x, x + len(run)
            if _width(look) in (_SPACER_TAIL, _SPACER_HEAD):
                continue
            if look & 2:
                for cell, same in itertools.groupby(run):
                    pen, count = blank_style(cell), len(list(same))
                    parts.append(f"{pen}\x1b[{count}X\x1b[{count}C")
            elif not is_text and not look & _STYLE:
                parts.append(f"\x1b[{len(run)}C")
            else:
                if (style := look & _STYLE) not in styles:
                    styles[style] = self._style_at(start)
                parts.append("" if styles[style] == pen else styles[style])
                pen = styles[style]
                parts.append(self._text(y, start, run))
        return "".join(parts) + ("" if pen == PLAIN else PLAIN)

    def _text(self, y: int, start: int, run: list[int]) -> str:
        if run[0] & 3 == _GRAPHEME:
            wide = _width(run[0]) == _WIDE
            pieces = [_joined(self._grapheme_at(x), wide) for x in range(start, start + len(run))]
        else:
            pieces = [chr((cell & _CONTENT) >> 2 or 32) for cell in run]
        if _width(run[0]) == _WIDE and pieces[0].startswith(" "):
            pieces[0] = f"\x1b(0{_WIDE_SPACE}\x1b(B{pieces[0][1:]}"
        if run[0] & _LINKED:
            links = itertools.groupby(
                zip(self._links(y, start), pieces, strict=False), lambda pair: pair[0]
            )
            pieces = [
                f"\x1b]8;;{link}\x1b\\{''.join(piece for _, piece in same)}\x1b]8;;\x1b\\"
                for link, same in links
            ]
        return _protected_as(run[0], "".join(pieces))

    def _links(self, y: int, start: int) -> Iterator[str]:
        cell, length = self._terminal.ref(start, y, "screen"), ffi.new("size_t*")
        for cell.x in range(start, self._terminal.size[0]):
            lib.ghostty_grid_ref_hyperlink_uri(cell, ffi.NULL, 0, length)
            link = ffi.new("uint8_t[]", length[0])
            lib.ghostty_grid_ref_hyperlink_uri(cell, link, len(link), length)
            yield ffi.buffer(link)[:].decode(errors="replace")


def _protected_as(cell: int, text: str) -> str:
    return f'\x1b[1"q{text}\x1b[0"q' if cell & _PROTECTED else text


def _joined(grapheme: str, wide: bool) -> str:
    """Turns mode 2027 on around a cluster that needs it to share one cell or to have its width."""
    base, rest = grapheme[0], grapheme[1:]
    resized = ("\ufe0f" if wide else "\ufe0e") in rest
    if resized or any(unicodedata.category(each) not in _TAKES_NO_ROOM for each in rest):
        return f"{base}\x1b[?2027h{rest}\x1b[?2027l"
    return grapheme
