"""Lays out the top row: the workspace, its tabs, and on the right a status or hints.

When room runs out, the hints go first, then the workspace's name, then the tabs farthest from the
active one. Every mark is a character as well as a colour, and all text is shown as text.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from onggi.text import printable
from onggi_common.screen.rows import PLAIN

_NAME_CELLS = 20
# Each role has one style with colours and one without.
_STYLES = {
    "bar": ("38;5;250;48;5;236", "7"),
    "title": ("1;38;5;216;48;5;236", "1;7"),
    "hint": ("38;5;246;48;5;236", "7"),
    "active": ("1;38;5;16;48;5;173", "1"),
    "unseen": ("1;38;5;231;48;5;236", "1;7"),
    "failed": ("38;5;210;48;5;236", "7"),
    "status": ("38;5;16;48;5;222", "1"),
    "alert": ("1;38;5;231;48;5;124", "1"),
}

Piece = tuple[str, str]


class Label(NamedTuple):
    name: str
    active: bool = False
    unseen: bool = False
    lost: bool = False
    # This is a text such as "exit 3".
    state: str = ""
    failed: bool = False


def tab_bar(
    title: str,
    labels: Sequence[Label],
    cols: int,
    *,
    status: str = "",
    alert: bool = False,
    hints: Sequence[str] = (),
) -> str:
    tabs = [_tab(number, label) for number, label in enumerate(labels, 1)]
    active = next(at for at, label in enumerate(labels) if label.active)
    right: list[Piece] = []
    if status:
        room = max(cols - _width([tabs[active]]), cols // 2)
        right = [("alert" if alert else "status", _cut(f" {printable(status)} ", room))]
    room = cols - _width(right)
    left = [("title", f" {_cut(printable(title), _NAME_CELLS)} "), *tabs]
    if _width(left) > room:
        left = _around(tabs, labels, active, room)
    for first in range(len(hints)):
        hint = ("hint", f" {printable(' · '.join(hints[first:]))} ")
        if _width([*left, hint]) <= room:
            right.append(hint)
            break
    return _join(left, right, cols, "bar")


def question_bar(text: str, answers: str, cols: int) -> str:
    """Draws a question in the bar. Its text may be cut off, but its answers never are."""
    keys = ("status", f" {printable(answers)} ")
    return _join([("status", _cut(f" {printable(text)}", cols - _width([keys]))), keys], [], cols)


def _tab(number: int, label: Label) -> Piece:
    text = f"{number} {_cut(printable(label.name), _NAME_CELLS)}"
    text += "!" * label.lost + "•" * label.unseen + (f" ({label.state})" if label.state else "")
    if label.active:
        return "alert" if label.lost else "active", f"[{text}]"
    return "failed" if label.failed else "unseen" if label.unseen else "bar", f" {text} "


def _around(tabs: list[Piece], labels: Sequence[Label], active: int, room: int) -> list[Piece]:
    """Gives the tabs that fit around the active one, and counts those hidden on each side."""

    def hidden(form: str, some: Sequence[Label]) -> list[Piece]:
        unseen = any(label.unseen for label in some)
        text = form.format(f"{len(some)}{'•' * unseen}")
        return [("unseen" if unseen else "hint", text)] if some else []

    shown, first, last = [tabs[active]], active, active
    for at in sorted(range(len(tabs)), key=lambda at: abs(at - active)):
        first, last = min(first, at), max(last, at)
        before, after = hidden("<{} ", labels[:first]), hidden(" {}>", labels[last + 1 :])
        if _width(wider := [*before, *tabs[first : last + 1], *after]) <= room:
            shown = wider
    return shown


def _join(left: list[Piece], right: list[Piece], cols: int, fill: str = "status") -> str:
    parts, plain = [], bool(os.environ.get("NO_COLOR"))
    room = max(cols - _width(right), 0)
    for role, text in [*left, (fill, " " * (room - _width(left)))]:
        parts.append((role, shown := _cut(text, room)))
        room -= cell_len(shown)
    drawn = [f"\x1b[0;{_STYLES[role][plain]}m{text}" for role, text in [*parts, *right] if text]
    return "".join(drawn) + PLAIN


def _cut(text: str, cells: int) -> str:
    if cell_len(text) <= cells:
        return text
    return set_cell_size(text, cells - 1) + "…" if cells > 0 else ""


def _width(pieces: Sequence[Piece]) -> int:
    return sum(cell_len(text) for _, text in pieces)
