"""A terminal with no window: feed it a program's output, and ask what would be on the screen."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from onggi_common.screen import native
from onggi_common.screen.contents import Contents
from onggi_common.screen.copies import copy_of
from onggi_common.screen.ghostty import Terminal, ffi, lib
from onggi_common.screen.repaint import make_copyable, repaint
from onggi_common.screen.rows import Row, RowReader
from onggi_common.screen.sizes import CELL_HEIGHT, CELL_WIDTH, Size

_SCROLLBACK_LINES = 10_000
# libghostty drops lines a page at a time, so we raise its limit by one page.
_PAGE_CELLS = 50_000
# The limit on bytes leaves room for all those lines, with their styles.
_SCROLLBACK_BYTES, _SCROLLBACK_BYTES_A_COLUMN = 32 * 2**20, 100 * 2**10
_TRIM_SECONDS = 2
_UNFINISHED_SEQUENCE_BYTES = 2**20


class Cursor(NamedTuple):
    x: int
    y: int
    visible: bool
    shape: int


class Screen:
    def __init__(self, size: Size) -> None:
        self.size = size
        self._terminal = Terminal(*size, _SCROLLBACK_LINES, fg=(255, 255, 255), bg=(0, 0, 0))
        self._reader = RowReader(self._terminal)
        self._callbacks: list[object] = []
        # This counts the outputs that held part of an escape sequence. Only those can change a
        # mode.
        self.escapes = 0
        self._mid_sequence = False
        self._known_modes: dict[int, bool] = {}
        self._next_trim = 0.0
        for name, kind, value in (
            ("CONTINUATION_MAX_BYTES", "size_t", _UNFINISHED_SEQUENCE_BYTES),
            # No viewer draws images or custom glyphs, so programs must not be told that one does.
            ("KITTY_IMAGE_STORAGE_LIMIT", "uint64_t", 0),
            ("GLYPH_PROTOCOL", "bool", False),
            # No program can ask for this shape, so we use it to mean the user's default cursor.
            ("DEFAULT_CURSOR_STYLE", "int", lib.GHOSTTY_TERMINAL_CURSOR_STYLE_BLOCK_HOLLOW),
        ):
            native.set_option(self._terminal, name, ffi.new(f"{kind}*", value))
        self.trim()

    def trim(self) -> None:
        """Drops the lines past the limit, periodically and before the scrollback is read.

        In between, only the limit on bytes applies, at which libghostty reuses its oldest page. At
        a limit on lines it returns each page to the kernel, which makes floods five times as
        costly. Call this on a screen that may now be idle, to free what a flood has left.
        """
        lines = _SCROLLBACK_LINES + _PAGE_CELLS // self.size.cols
        room = max(_SCROLLBACK_BYTES, _SCROLLBACK_BYTES_A_COLUMN * self.size.cols)
        native.set_option(self._terminal, "SCROLLBACK_MAX_BYTES", ffi.new("size_t*", room))
        native.set_option(self._terminal, "SCROLLBACK_MAX_LINES", ffi.new("size_t*", lines))
        native.set_option(self._terminal, "SCROLLBACK_MAX_LINES", ffi.NULL)
        self._next_trim = time.monotonic() + _TRIM_SECONDS

    def answer_queries(self, reply: Callable[[bytes], None]) -> None:
        """From now on, give `reply` what a terminal would send back to the program."""

        def report_size(_terminal: Any, _userdata: Any, out: Any) -> bool:
            out.columns, out.rows = self.size
            out.cell_width, out.cell_height = CELL_WIDTH, CELL_HEIGHT
            return True

        self._terminal.on_reply(reply)
        self._call_back("SIZE", "GhosttyTerminalSizeFn", report_size)

    def on_bell(self, ring: Callable[[], None]) -> None:
        self._call_back("BELL", "GhosttyTerminalBellFn", lambda *_: ring())

    def on_copy(self, copy: Callable[[bytes], None]) -> None:
        """Give `copy` each text that the program puts on the clipboard. A read gets no answer."""

        def write(_terminal: Any, _userdata: Any, request: Any) -> None:
            for content in (request.contents[n] for n in range(request.contents_len)):
                if ffi.buffer(content.mime.ptr, content.mime.len)[:].startswith(b"text/plain"):
                    copy(ffi.buffer(content.data.ptr, content.data.len)[:])

        self._call_back("CLIPBOARD_WRITE", "GhosttyTerminalClipboardWriteFn", write)

    def _call_back(self, option: str, kind: str, function: Callable[..., object]) -> None:
        self._callbacks.append(ffi.callback(kind, function))
        native.set_option(self._terminal, option, self._callbacks[-1])

    def feed(self, output: bytes) -> None:
        self._terminal.feed(output)
        if self._mid_sequence or b"\x1b" in output:
            self.escapes += 1
            self._known_modes.clear()
            self._mid_sequence = not self._terminal.get("vt_ground", "bool")
            if self._terminal.get("cols") != self.size.cols:
                # The program asked for 80 or 132 columns, but the window decides.
                self.resize(self.size)
        if time.monotonic() > self._next_trim:
            self.trim()

    def resize(self, size: Size) -> None:
        self.trim()
        widening, self.size = size.cols > self.size.cols, size
        if widening:
            self.trim()  # Raise the limit on bytes before the lines get wider.
        self._terminal.resize(*size, CELL_WIDTH, CELL_HEIGHT)
        self._known_modes.clear()  # A resize ends synchronized output.
        self.trim()

    def repaint(self, *, scrollback: bool = True) -> bytes:
        """Returns a reset, then all that a terminal needs to continue with the raw output."""
        if scrollback:
            self.trim()
        return repaint(self._terminal, scrollback=scrollback)

    def picture(self, *, scrollback: bool) -> bytes:
        """Returns the contents with colours but no modes or cursor, to precede a new program."""
        self.trim()
        make_copyable(self._terminal)
        with copy_of(self._terminal, scrollback=scrollback) as copy:
            return Contents(copy).everything(scrollback=scrollback).rstrip(b"\r\n")

    def changed_rows(self, cols: int, *, everything: bool = False) -> list[Row]:
        """The rows that changed since the last call, cut to `cols`."""
        return self._reader.read(cols, everything=everything)

    def scrollback_rows(self) -> int:
        self.trim()
        return int(self._terminal.get("scrollback_rows", "size_t"))

    def look_back(self, rows: int) -> None:
        """Make `changed_rows` start this far up in the scrollback."""
        native.scroll_to(self._terminal, self.scrollback_rows() - rows)

    def cursor(self) -> Cursor:
        """Returns the cursor. Call `changed_rows` first, which updates its shape."""
        x, y = self._terminal.cursor
        return Cursor(x, y, self.mode(25), self._reader.cursor_shape())

    def mode(self, number: int) -> bool:
        """Whether this DEC private mode is set."""
        if number not in self._known_modes:
            self._known_modes[number] = self._terminal.mode(number)
        return self._known_modes[number]

    def kitty_keyboard_flags(self) -> int:
        return int(self._terminal.get("kitty_keyboard_flags", "uint8_t"))

    def modifies_other_keys(self) -> bool:
        return native.modifies_other_keys(self._terminal)

    def text(self) -> str:
        """The scrollback and the screen as plain text, with wrapped lines joined."""
        self.trim()
        return str(self._terminal.contents())

    def close(self) -> None:
        self._terminal.close()
