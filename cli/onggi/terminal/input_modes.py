"""The modes that decide what a terminal sends, mirrored from the program to the user's terminal.

Two modes are translated instead. Pastes are always bracketed, so that we can tell them from keys.
The mouse always reports in the SGR form, because its rows must be shifted past the bar.
"""

import functools
from dataclasses import dataclass

from onggi.terminal.keys import Mouse
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import CELL_HEIGHT, CELL_WIDTH

BRACKETED_PASTE = 2004
_CURSOR_KEYS, _REVERSE_VIDEO, _KEYPAD, _FOCUS = 1, 5, 66, 1004
# These are set in rising order, so that a terminal that lacks one keeps the best that it has.
_MOUSE_TRACKING = (9, 1000, 1002, 1003)
_UTF8_MOUSE, _SGR_MOUSE, _URXVT_MOUSE, _PIXEL_MOUSE = 1005, 1006, 1015, 1016
_MOTION = 32


@dataclass(frozen=True)
class InputModes:
    """The defaults describe a terminal as a shell leaves it."""

    switches: frozenset[int] = frozenset()
    keypad: bool = False
    mouse: tuple[int, ...] = ()
    kitty_flags: int = 0
    modify_other_keys: bool = False

    @staticmethod
    def of(screen: Screen) -> "InputModes":
        return _read(screen, screen.escapes)

    def change_to(self, new: "InputModes") -> str:
        if new is self:
            return ""
        parts = [
            f"\x1b[?{mode}{'h' if mode in new.switches else 'l'}"
            for mode in sorted(self.switches ^ new.switches)
        ]
        if self.keypad != new.keypad:
            parts.append("\x1b=" if new.keypad else "\x1b>")
        if self.mouse != new.mouse:
            parts += [f"\x1b[?{mode}l" for mode in self.mouse]
            parts += [f"\x1b[?{mode}h" for mode in new.mouse]
        if self.kitty_flags != new.kitty_flags:
            parts.append("\x1b[<u" if self.kitty_flags else "")
            parts.append(f"\x1b[>{new.kitty_flags}u" if new.kitty_flags else "")
        if self.modify_other_keys != new.modify_other_keys:
            parts.append("\x1b[>4;2m" if new.modify_other_keys else "\x1b[>4m")
        return "".join(parts)


@functools.lru_cache(maxsize=1)
def _read(screen: Screen, _escapes: int) -> InputModes:
    """This is cached, since reading every mode takes longer than the rest of an echo's frame."""
    tracking = tuple(filter(screen.mode, _MOUSE_TRACKING))
    return InputModes(
        switches=frozenset(filter(screen.mode, (_CURSOR_KEYS, _REVERSE_VIDEO, _FOCUS))),
        keypad=screen.mode(_KEYPAD),
        mouse=tracking and (*tracking, _SGR_MOUSE),
        kitty_flags=screen.kitty_keyboard_flags(),
        modify_other_keys=screen.modifies_other_keys(),
    )


WHEEL = InputModes(mouse=(1000, _SGR_MOUSE))


def mouse_report(mouse: Mouse, screen: Screen, top: int) -> bytes:
    """Encodes the event in the program's chosen form. `top` is the screen row under the bar."""
    cols, rows = screen.size
    column, row = min(mouse.column, cols), min(max(mouse.row - 1 + top, top + 1), rows)
    inside = (column, row) == (mouse.column, mouse.row - 1 + top)
    # A drag that ends outside must still end.
    wanted = inside or mouse.released or mouse.button & _MOTION
    if not wanted or not any(map(screen.mode, _MOUSE_TRACKING)):
        return b""
    if screen.mode(_PIXEL_MOUSE):
        column, row = (column - 1) * CELL_WIDTH + 1, (row - 1) * CELL_HEIGHT + 1
    if screen.mode(_SGR_MOUSE) or screen.mode(_PIXEL_MOUSE):
        return b"\x1b[<%d;%d;%d%c" % (mouse.button, column, row, b"m" if mouse.released else b"M")
    button = 32 + (mouse.button | 3 if mouse.released else mouse.button)
    if screen.mode(_URXVT_MOUSE):
        return b"\x1b[%d;%d;%dM" % (button, column, row)
    values = (button, 32 + column, 32 + row)
    if screen.mode(_UTF8_MOUSE):
        return b"\x1b[M" + "".join(map(chr, values)).encode()
    return b"\x1b[M" + bytes(values) if max(values) < 256 else b""
