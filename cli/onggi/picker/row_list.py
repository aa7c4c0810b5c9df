"""The scrolling list. When the rows change, its cursor stays on its row, not at its position.

Textual's own tables measure every row on each change. This list draws only the lines in view.
"""

import time

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from onggi.picker.rows import Row, RowKey, draw


class RowList(ScrollView, can_focus=False):
    class Moved(Message):
        pass

    def __init__(self, key: RowKey) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.key = key
        self._index = 0
        self._empty = ""

    @property
    def selected(self) -> Row | None:
        return self.rows[self._index] if self.rows else None

    def show(self, rows: list[Row], empty: str) -> None:
        """Replaces the rows. The text `empty` is shown if there are none."""
        before, top = self._index, self.scroll_offset.y
        places = {row.key: index for index, row in enumerate(rows)}
        fallback = places.get(self.key[:1], max(min(before, len(rows) - 1), 0))
        self.rows, self._empty, self._index = rows, empty, places.get(self.key, fallback)
        self.virtual_size = Size(0, len(rows))
        if self._index != before:
            self.scroll_to(y=top + self._index - before, animate=False, force=True, immediate=True)
            self._reveal()
        if rows:
            self.key = rows[self._index].key
        self.refresh()

    def move(self, distance: int) -> None:
        if self.rows:
            self._index = max(0, min(self._index + distance, len(self.rows) - 1))
            self.key = self.rows[self._index].key
            self._reveal()
            self.refresh()
            self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if (index := event.y + self.scroll_offset.y) < len(self.rows):
            self.move(index - self._index)

    def on_resize(self) -> None:
        self._reveal()

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.size.width
        segments = []
        if index < len(self.rows):
            segments = draw(self.rows[index], width, time.time(), selected=index == self._index)
        elif not self.rows and y == self.size.height // 3:
            segments = [Segment(self._empty.center(width))]
        return Strip(segments).adjust_cell_length(width).apply_style(self.rich_style)

    def _reveal(self) -> None:
        line = Region(0, self._index, 1, 1)
        self.scroll_to_region(line, animate=False, force=True, immediate=True)
