"""Draws the bar and a screen as escape sequences, sending only the rows that changed.

A screen that is larger than the window, because another viewer set its size, is cut at the right
and moved up as far as it takes to show the cursor.
"""

from rich.cells import cell_len, set_cell_size

from onggi.output import printable
from onggi.terminal.input_modes import InputModes
from onggi_common.screen.emulator import Cursor, Screen
from onggi_common.screen.rows import PLAIN, Row
from onggi_common.screen.sizes import Size

# Terminals that know synchronized output show a frame whole; the others hide the cursor's travel.
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_BAR, _ALERT_BAR = "\x1b[0;7m", "\x1b[0;1;37;41m"


def bar(name: str, hint: str, cols: int, *, alert: bool) -> str:
    """When both do not fit, the name gives way."""
    hint = f" {printable(hint)} "
    text = set_cell_size(f" {printable(name)}", max(cols - cell_len(hint), 0)) + hint
    return (_ALERT_BAR if alert else _BAR) + set_cell_size(text, cols) + PLAIN


class Painter:
    def __init__(self, window: Size) -> None:
        self.window = window
        # The screen's first row that is shown.
        self.top = 0
        self._screen_size: Size | None = None
        self._lines: dict[int, str] = {}
        self._shown: dict[int, str] = {}
        self._modes = InputModes()
        self._cursor: Cursor | None = None
        self._shape = 0

    def start_over(self, window: Size) -> None:
        """Assume nothing about what the window shows."""
        self.window = window
        self._screen_size = self._cursor = None
        self._shown.clear()

    def frame(self, screen: Screen, bar_text: str, *, mirror_modes: bool) -> str:
        cols, rows = self.window
        resized, self._screen_size = screen.size != self._screen_size, screen.size
        if resized:
            self._lines.clear()
        for row in screen.changed_rows(cols, everything=resized):
            self._lines[row.y] = self._line(row)
        cursor = screen.cursor()
        height = max(rows - 1, 1)
        self.top = max(0, min(self.top, cursor.y, screen.size.rows - height), cursor.y - height + 1)
        wanted = [bar_text, *(self._lines.get(self.top + y, "\x1b[K") for y in range(rows - 1))]
        drawing = "".join(
            f"\x1b[{y + 1}H{line}" for y, line in enumerate(wanted) if self._shown.get(y) != line
        )
        self._shown = dict(enumerate(wanted))
        modes = self._change_modes(InputModes.of(screen) if mirror_modes else InputModes())
        if not drawing and cursor == self._cursor:
            return modes
        return f"{modes}{_BEGIN_FRAME}{_HIDE_CURSOR}{drawing}{self._place(cursor)}{_END_FRAME}"

    def undo(self) -> str:
        """Takes back every mode that a frame has set."""
        return self._change_modes(InputModes()) + self._change_shape(0)

    def _line(self, row: Row) -> str:
        # On a full row the cursor rests on the last cell, which erasing would take.
        return row.text if row.width >= self.window.cols else row.text + "\x1b[K"

    def _place(self, cursor: Cursor) -> str:
        self._cursor = cursor
        position = f"\x1b[{cursor.y - self.top + 2};{cursor.x + 1}H"
        visible = cursor.visible and cursor.x < self.window.cols
        return position + self._change_shape(cursor.shape) + (_SHOW_CURSOR if visible else "")

    def _change_shape(self, shape: int) -> str:
        old, self._shape = self._shape, shape
        return "" if old == shape else f"\x1b[{shape} q"

    def _change_modes(self, modes: InputModes) -> str:
        old, self._modes = self._modes, modes
        return old.change_to(modes)
