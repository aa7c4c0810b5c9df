"""The picker's modes: which keys each one takes and shows, and what it asks."""

from typing import Literal

from onggi.picker.rows import Row
from onggi.workspaces import descriptions

Mode = Literal["browse", "filter", "rename", "check", "delete", "hibernate"]

HINTS: dict[Mode, dict[str, str]] = {
    "browse": {
        "Enter": "open",
        "h": "hibernate",
        "w": "wake",
        "d": "delete",
        "r": "rename",
        "/": "filter",
        "q": "quit",
    },
    "filter": {"Enter": "keep", "Esc": "clear"},
    "rename": {"Enter": "save", "Esc": "cancel"},
    "check": {"n": "keep"},
    "delete": {"y": "delete", "n": "keep"},
    "hibernate": {"y": "hibernate", "n": "leave running"},
}
ACTIONS: dict[Mode, set[str]] = {
    "browse": {"move", "page", "jump", "filter", "cancel", "leave"}
    | {"open", "ask", "rename", "hibernate", "wake"},
    "filter": {"move", "page", "cancel"},
    "rename": {"cancel"},
    "check": {"decline", "cancel"},
    "delete": {"agree", "decline", "cancel"},
    "hibernate": {"agree", "decline", "cancel"},
}
KEYS = (
    ("up", "move(-1)"),
    ("down", "move(1)"),
    ("k", "jump(-1)"),
    ("j", "jump(1)"),
    ("pageup", "page(-1)"),
    ("pagedown", "page(1)"),
    ("home", "jump(-1000000000)"),
    ("end", "jump(1000000000)"),
    ("enter", "open"),
    ("d", "ask"),
    ("y,Y", "agree"),
    ("n,N,enter,q", "decline"),
    ("h", "hibernate"),
    ("w", "wake"),
    ("r", "rename"),
    ("slash", "filter"),
    ("escape", "cancel"),
    ("q", "leave"),
    ("ctrl+c", "quit"),
)


def question(mode: Mode, row: Row, deletion: str) -> tuple[str, str]:
    """Gives the question and its style. `deletion` is the text for deleting a workspace."""
    workspace = f"{row.workspace.name} ({row.workspace.id[:8]})"
    if mode == "rename":
        return f"Rename workspace {workspace}", ""
    if mode == "hibernate":
        return descriptions.hibernation_question(row.workspace), "bold"
    if mode == "check":
        return f"Looking in {workspace} for work that has not been pulled…", ""
    if not row.session:
        return deletion, "bold red"
    effect = "Its programs end, and its" if row.session.alive else "Its"
    return (
        f"Delete session {row.session.name} of {workspace}? {effect} files stay.",
        "bold red",
    )
