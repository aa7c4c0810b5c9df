"""Draws the bar and a screen as escape sequences, sending only the rows that changed.

A screen that is larger than the window, because another viewer set its size, is cut at the right
and moved up as far as it takes to show the cursor.
"""

from onggi.terminal.input_modes import InputModes
from onggi_common.screen.emulator import Cursor, Screen
from onggi_common.screen.rows import Row
from onggi_common.screen.sizes import Size, clamped

# A terminal with synchronized output shows each frame whole. On the others, hiding the cursor keeps
# its movement from showing.
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def session_size(window: Size) -> Size:
    """Gives the room that a window has for the session, under the bar."""
    return clamped(window.cols, window.rows - 1)


class Painter:
    def __init__(self, window: Size) -> None:
        self.window = window
        # This is the first row of the screen that is shown.
        self.top = 0
        self._source: tuple[Screen, Size] | None = None
        self._lines: dict[int, str] = {}
        self._shown: dict[int, str] = {}
        self._modes = InputModes()
        self._cursor: Cursor | None = None
        self._shape = 0

    def start_over(self, window: Size) -> None:
        """Forgets what the window shows, so that the next frame draws all of it."""
        self.window = window
        self._source = self._cursor = None
        self._shown.clear()

    def read_again(self) -> None:
        """Makes the next frame read every row, not only those that the screen marks as changed."""
        self._source = None

    def frame(self, screen: Screen, bar_text: str, input_modes: InputModes) -> str:
        cols, rows = self.window
        is_new, self._source = (screen, screen.size) != self._source, (screen, screen.size)
        if is_new:
            self._lines.clear()
        changed = {row.y: self._line(row) for row in screen.changed_rows(cols, everything=is_new)}
        self._lines |= changed
        cursor = screen.cursor()
        height, old_top = max(rows - 1, 1), self.top
        self.top = max(0, min(self.top, cursor.y, screen.size.rows - height), cursor.y - height + 1)
        drawing, visible = self._draw(0, bar_text), range(self.top, self.top + rows - 1)
        for y in visible if is_new or self.top != old_top else changed:
            if y in visible:
                drawing += self._draw(y - self.top + 1, self._lines.get(y, "\x1b[K"))
        modes = self._change_modes(input_modes)
        if not drawing and cursor == self._cursor:
            return modes
        return f"{modes}{_BEGIN_FRAME}{_HIDE_CURSOR}{drawing}{self._place(cursor)}{_END_FRAME}"

    def undo(self) -> str:
        """Gives the sequences that reset every mode that a frame has set."""
        return self._change_modes(InputModes()) + self._change_shape(0)

    def _draw(self, y: int, line: str) -> str:
        old, self._shown[y] = self._shown.get(y), line
        return "" if old == line else f"\x1b[{y + 1}H{line}"

    def _line(self, row: Row) -> str:
        # On a full row the cursor rests on the last cell, so an erase would clear that cell.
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
