"""The sizes that a screen may have. Both ends clamp a size, since neither trusts the other."""

from typing import NamedTuple

MAX_COLS, MAX_ROWS = 1000, 500
# Programs that ask for pixels get these for each cell.
CELL_WIDTH, CELL_HEIGHT = 8, 16


class Size(NamedTuple):
    cols: int
    rows: int


def clamped(cols: int, rows: int) -> Size:
    return Size(min(max(cols, 2), MAX_COLS), min(max(rows, 1), MAX_ROWS))
