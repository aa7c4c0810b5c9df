"""Puts the user's terminal in raw, full-screen mode, and restores it however the block ends."""

import contextlib
import os
import select
import termios
import tty
from collections.abc import Callable, Iterator

from onggi_common.screen.sizes import Size

INPUT, OUTPUT = 0, 1

# This enters the alternate screen and brackets pastes. It also turns wrapping off, so that a
# character whose width the terminal counts differently cannot scroll the screen.
_ENTER = "\x1b[?1049h\x1b[0m\x1b[2J\x1b[?7l\x1b[?2004h"
_LEAVE = "\x1b[?2026l\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h\x1b[?1049l"
# This ends a sequence that an interrupted write left open.
_CANCEL = "\x18"


def window_size() -> Size:
    cols, rows = os.get_terminal_size(OUTPUT)
    return Size(cols or 80, rows or 24)


def write(text: str) -> None:
    data = memoryview(text.encode())
    while data:
        try:
            data = data[os.write(OUTPUT, data) :]
        except BlockingIOError:  # Another program left the terminal non-blocking.
            select.select([], [OUTPUT], [])


@contextlib.contextmanager
def taken_over(undo: Callable[[], str]) -> Iterator[None]:
    """`undo` gives the sequences that reset the caller's own changes."""
    found = termios.tcgetattr(INPUT)
    try:
        tty.setraw(INPUT, termios.TCSANOW)
        write(_ENTER)
        yield
    finally:
        with contextlib.suppress(OSError, termios.error):  # The terminal may be gone.
            write(_CANCEL + undo() + _LEAVE)
            # Flushing drops mouse and key reports that the shell would take for typing.
            termios.tcsetattr(INPUT, termios.TCSAFLUSH, found)
