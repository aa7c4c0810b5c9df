"""The picker's screen and actions. The app ends with the row to open, or with None to quit.

Every binding has priority, so that it takes effect before the next key is read: letters typed
quickly after `/` or `r` are text, never commands. Text from the server is shown only through
`_say`, which makes it printable.
"""

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Static

from onggi.api.client import Client
from onggi.api.models import Quota, Workspace
from onggi.picker.modes import ACTIONS, HINTS, KEYS, Mode, question
from onggi.picker.requests import Changed, Checked, Listed, Outage, Requests, Unchecked
from onggi.picker.row_list import RowList
from onggi.picker.rows import Row, RowKey, headings, matching
from onggi.text import counted, printable
from onggi.workspaces import blocked_hosts, descriptions


@dataclass
class PickerState:
    """What the picker keeps while the viewer has the terminal, so that it can resume."""

    workspaces: list[Workspace]
    quota: Quota
    key: RowKey = ()
    query: str = ""
    notice: str = ""


class Picker(App[Row]):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    CSS = """
    Static { padding: 0 1; }
    #title, #quota, #shared, #blocked, #keys { text-wrap: nowrap; text-overflow: ellipsis; }
    #outage { color: ansi_red; text-style: bold; max-height: 3; }
    #headings { padding: 0; margin-top: 1; height: 1; text-style: dim underline; }
    RowList { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 0; }
    #detail { max-height: 8; border-top: solid ansi_default; }
    #entry { height: 1; }
    #label { width: auto; text-style: bold; }
    #entry Input { width: 1fr; }
    #entry Input > .input--cursor, #entry Input > .input--selection {
        color: ansi_default; background: ansi_default; text-style: reverse;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True) for keys, action in KEYS
    ]

    def __init__(self, client: Client, state: PickerState) -> None:
        # If this is set any later, NO_COLOR paints black on black.
        super().__init__(ansi_color=True)
        # This uses only the terminal's own colours, so it suits a light terminal too.
        self.theme = "ansi-dark"
        self._state = state
        self._server = client.server_name
        self._requests = Requests(client, self.post_message)
        self._list = RowList(state.key)
        self._input = Input(compact=True, max_length=255, restrict=r"[^\x00-\x1f\x7f-\x9f]*")
        self._mode: Mode = "browse"
        self._asked_about: Row | None = None
        self._deletion = ""
        self._outage = ""

    def compose(self) -> ComposeResult:
        for name in ("title", "quota", "shared", "outage", "headings"):
            yield Static(id=name)
        yield self._list
        for name in ("detail", "blocked", "remedy"):
            yield Static(id=name)
        yield Horizontal(Static(id="label"), self._input, id="entry")
        yield Static(id="keys")

    def on_mount(self) -> None:
        self._show_rows()
        self._requests.start()

    def on_unmount(self) -> None:
        self._requests.stop()
        self._state.key = self._list.key

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_frame)

    def on_listed(self, message: Listed) -> None:
        self._state.workspaces, self._state.quota = message.workspaces, message.quota
        self._outage = ""
        self._show_rows()

    def on_outage(self, message: Outage) -> None:
        self._outage = f"Not up to date: {message.cause}"
        self._show_rows()

    def on_changed(self, message: Changed) -> None:
        self._state.notice = message.outcome
        self._show_frame()

    def on_checked(self, message: Checked) -> None:
        if self._mode == "check" and self._asked_about is message.row:
            at_stake = " ".join(message.warnings).replace(":\n  ", ": ")
            at_stake = at_stake.replace("\n  ", ", ").replace("\n", ". ")
            asked = descriptions.deletion_question([message.row.workspace], message.kept_days)
            self._deletion = f"{asked} {at_stake}"
            self._enter("delete", message.row)

    def on_unchecked(self, message: Unchecked) -> None:
        if self._mode == "check" and self._asked_about is message.row:
            self._enter("browse")
            self.on_changed(Changed(f"Not deleted: {message.cause}"))

    def on_row_list_moved(self) -> None:
        self._state.notice = ""
        self._show_frame()

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._mode == "filter":
            self._state.query = event.value
            self._show_rows()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._mode == "rename" and self._asked_about:
            workspace, name = self._asked_about.workspace, event.value.strip()
            if name and name != printable(workspace.name):
                self._requests.rename(workspace, name)
        if self._mode in ("rename", "filter"):
            self._enter("browse")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "quit" or action in ACTIONS[self._mode]

    def action_move(self, distance: int) -> None:
        self._list.move(distance)

    def action_jump(self, distance: int) -> None:
        """Moves like `action_move`, but for the keys that edit text while an input is open."""
        self._list.move(distance)

    def action_page(self, pages: int) -> None:
        self._list.move(pages * self._list.size.height)

    def action_open(self) -> None:
        if row := self._list.selected:
            self.exit(row)

    def action_leave(self) -> None:
        self.exit()

    def action_ask(self) -> None:
        row = self._list.selected
        if row and not row.session and row.workspace.role != "owner":
            self._state.notice = f"Only {row.workspace.owner} can delete {row.workspace.name}."
            self._show_frame()
        elif row:
            self._enter("delete" if row.session else "check", row)
            if not row.session:
                self._requests.check(row)

    def action_agree(self) -> None:
        row, mode = self._asked_about, self._mode
        self._enter("browse")
        if row and mode == "hibernate":
            self._requests.hibernate(row.workspace)
        elif row:
            self._state.notice = f"Deleting {(row.session or row.workspace).name}…"
            self._requests.delete(row)
            self._show_frame()

    def action_decline(self) -> None:
        self._enter("browse")

    def action_hibernate(self) -> None:
        if row := self._list.selected:
            if descriptions.busy_with(row.workspace):
                self._enter("hibernate", row)
            else:
                self._requests.hibernate(row.workspace)

    def action_wake(self) -> None:
        if row := self._list.selected:
            self._requests.wake(row.workspace)

    def action_rename(self) -> None:
        if row := self._list.selected:
            self._enter("rename", row, printable(row.workspace.name))

    def action_filter(self) -> None:
        self._enter("filter", text=self._state.query)

    def action_cancel(self) -> None:
        if self._mode in ("browse", "filter"):
            self._state.query = ""
        self._enter("browse")

    def _enter(self, mode: Mode, about: Row | None = None, text: str | None = None) -> None:
        self._mode, self._asked_about, self._state.notice = mode, about, ""
        if text is not None:
            self._input.value = text
        self._show_rows()
        self.screen.set_focus(None if text is None else self._input)

    def _show_rows(self) -> None:
        state = self._state
        empty = "You have no workspaces. Run `onggi teleport` in a project to make one."
        if state.workspaces:
            empty = "Nothing matches. Esc clears the filter."
        self._list.show(matching(state.workspaces, state.query), empty)
        self._show_frame()

    def _show_frame(self) -> None:
        state, shared = self._state, self._state.quota.organization
        count = counted(len(state.workspaces), "workspace")
        if state.query:
            count = f"{sum(not row.session for row in self._list.rows):,} of {count}"
            count += f" matching “{state.query}”"
        self._say("title", ("Onggi  ", "bold"), (count, ""), (f"  on {self._server}", "dim"))
        self._say("quota", ("You    ", "dim"), (descriptions.quota(state.quota.user), ""))
        self._say(
            "shared",
            ("Org    ", "dim"),
            (descriptions.quota(shared), ""),
            shown=bool(shared.limits),
        )
        self._say("outage", (self._outage, ""), shown=bool(self._outage))
        self._say("headings", (headings(self.size.width), ""))
        self._say("detail", self._detail())
        self._show_blocked()
        self._say("label", ("Filter:" if self._mode == "filter" else "New name:", ""))
        self.query_one("#entry").display = self._mode in ("filter", "rename")
        hints = HINTS[self._mode].items()
        self._say(
            "keys", *(p for key, does in hints for p in ((key, "bold"), (f" {does}  ", "dim")))
        )

    def _show_blocked(self) -> None:
        row = None if self._asked_about else self._list.selected
        hosts = remedy = ""
        if row and row.workspace.blocked:
            hosts = blocked_hosts.summary(row.workspace, len(row.workspace.blocked))
            remedy = blocked_hosts.hint(row.workspace)
        self._say("blocked", ("Blocked: ", "red"), (hosts, ""), shown=bool(hosts))
        self._say("remedy", (remedy, "dim"), shown=bool(remedy))

    def _detail(self) -> tuple[str, str]:
        if row := self._asked_about:
            return question(self._mode, row, self._deletion)
        if self._state.notice or not (row := self._list.selected):
            return self._state.notice or " ", "bold"
        about = row.note or row.workspace.directory
        return f"{row.workspace.id[:8]}  {row.workspace.name}  {about}", "dim"

    def _say(self, where: str, *parts: tuple[str, str], shown: bool = True) -> None:
        widget = self.query_one(f"#{where}", Static)
        widget.display = shown
        text = Text.assemble(*((printable(words), style) for words, style in parts))
        if widget.content != text:
            widget.update(text)
