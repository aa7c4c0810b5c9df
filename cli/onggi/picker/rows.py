"""Turns the listing into rows, and a row into a line of text. Only visible rows are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from onggi.api.models import Session, Workspace
from onggi.text import printable
from onggi.workspaces import blocked_hosts, descriptions

# A session's key includes its start time, to tell it from a later session of the same name.
RowKey = tuple[str, ...]

# These come from the terminal's own palette, without the colours that vanish on white or on black.
_STATUS_STYLES = {
    "ready": "green",
    "running": "green",
    "working": "green",
    "waiting": "bold magenta",
    "starting": "magenta",
    "failed": "bold red",
    "out of memory": "red",
}


@dataclass(frozen=True)
class Row:
    workspace: Workspace
    session: Session | None = None
    last: bool = False

    @property
    def key(self) -> RowKey:
        session = (self.session.name, self.session.started_at) if self.session else ()
        return (self.workspace.id, *session)

    @property
    def status(self) -> str:
        return (
            descriptions.outcome(self.session, self.workspace)
            if self.session
            else self.workspace.status
        )

    @property
    def note(self) -> str:
        if self.session:
            return self.session.cwd
        sharer = descriptions.sharer(self.workspace)
        parts = (sharer and f"shared by {sharer}", descriptions.state_note(self.workspace))
        return " · ".join(filter(None, parts))


def matching(workspaces: Sequence[Workspace], query: str) -> list[Row]:
    """Gives the rows that match, newest first.

    Each word of the query must be in a name or a status, or be the start of the workspace's id.
    """
    words, rows = query.casefold().split(), []
    for workspace in reversed(workspaces):
        own = f"{workspace.name} {workspace.status} {descriptions.sharer(workspace)}".casefold()
        left = [word for word in words if word not in own and not workspace.id.startswith(word)]
        sessions = [
            each
            for each in workspace.sessions
            if all(word in f"{each.name} {Row(workspace, each).status}".casefold() for word in left)
        ]
        if sessions or not left:
            rows.append(Row(workspace))
            rows += [Row(workspace, each, each is sessions[-1]) for each in sessions]
    return rows


def headings(width: int) -> str:
    return "".join(_cells(["NAME", "STATUS", "ACTIVE", "NOTE"], width))


def draw(row: Row, width: int, now: float, *, selected: bool) -> list[Segment]:
    name = f"{'└' if row.last else '├'} {row.session.name}" if row.session else row.workspace.name
    active = descriptions.last_active(row.session or row.workspace, now)
    note = row.note
    if row.workspace.blocked and not row.session:
        blocked = f"blocked: {blocked_hosts.summary(row.workspace, 1)}"
        note = f"{note} · {blocked}" if note else blocked
    cells = _cells([name, row.status, active, note], width)
    styles = [
        "none" if row.session else "bold",
        _STATUS_STYLES.get(row.status, "dim"),
        "none",
        "dim",
    ]
    if selected:
        styles = [f"{styles[0]} reverse".removeprefix("none "), *["reverse"] * 3]
    return [Segment(cell, Style.parse(style)) for cell, style in zip(cells, styles, strict=True)]


def _cells(texts: Sequence[str], width: int) -> list[str]:
    name = max(14, min(width * 3 // 8, 48))
    widths = (name, 15, 10, max(width - name - 25, 3))
    return [f" {_fit(text, room - 2)} " for text, room in zip(texts, widths, strict=True)]


def _fit(text: str, room: int) -> str:
    text = printable(text)
    return (
        set_cell_size(text, room - 1) + "…" if cell_len(text) > room else set_cell_size(text, room)
    )
