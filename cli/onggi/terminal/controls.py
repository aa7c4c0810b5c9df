"""Decides where each input event goes: to a command, to an open question or page, or to a tab."""

import itertools
from collections.abc import Callable

from onggi.state.config import Keys
from onggi.terminal.approvals import Approvals
from onggi.terminal.input_encoder import Input
from onggi.terminal.input_modes import mouse_report
from onggi.terminal.keys import Command, Event, Mouse, Signal, split_key
from onggi.terminal.modals import Help, Question, Scrollback
from onggi.terminal.painter import Painter, session_size
from onggi.terminal.tab import Tab
from onggi.terminal.tabs import Tabs

_WHEEL_ROWS = {64: 3, 65: -3}


class Controls:
    def __init__(
        self,
        tabs: Tabs,
        painter: Painter,
        keys: Keys,
        say: Callable[[str], None],
        approvals: Approvals,
        read_only: bool,
    ) -> None:
        self.question: Question | None = None
        # A page is shown in place of the active tab.
        self.page: Help | Scrollback | None = None
        self._tabs = tabs
        self._painter = painter
        self._keys = keys
        self._say = say
        self._approvals = approvals
        self._read_only = read_only
        self._pasting = False
        # A paste goes whole to the tab that it began in, or nowhere.
        self._paste_target: Tab | None = None

    def handle(self, events: list[Event]) -> None:
        routed = [found for event in events if (found := self._route(event))]
        for tab, group in itertools.groupby(routed, key=lambda each: each[0]):
            tab.type([data for _, data in group])

    def _route(self, event: Event) -> tuple[Tab, Input] | None:
        if isinstance(event, Command):
            self._run(event.key)
            return None
        if isinstance(event, Mouse):
            event = self._point(event)
        elif isinstance(event, Signal):
            self._pasting = event is Signal.PASTE_START
            if self._pasting:
                self._paste_target = self._target()
        elif not self._pasting and self._approvals.takes(split_key(event)[0]):
            return None
        while isinstance(event, bytes) and event and not self._pasting and self._is_held():
            key, event = split_key(event)
            if key.pressed:
                self._press(key.name)
        in_paste = self._pasting or event is Signal.PASTE_END
        tab = self._paste_target if in_paste else self._target()
        return (tab, event) if tab and event else None

    def _is_held(self) -> bool:
        return bool(self.question or self.page)

    def _target(self) -> Tab | None:
        return None if self._read_only or self._is_held() else self._tabs.active

    def _point(self, mouse: Mouse) -> bytes:
        if isinstance(self.page, Scrollback):
            self.page.move(_WHEEL_ROWS.get(mouse.button, 0))
            self._painter.read_again()
        if self._is_held():
            return b""
        return mouse_report(mouse, self._tabs.active.screen, self._painter.top)

    def _press(self, key: str) -> None:
        if question := self.question:
            self.question = None
            question.on_key(key)
        elif isinstance(self.page, Scrollback) and key not in ("q", "escape", "ctrl+c"):
            self.page.press(key)
            self._painter.read_again()
        else:
            self.page = None

    def _run(self, key: str) -> None:
        if self.question:
            self._press("escape")
        tabs, size = self._tabs, session_size(self._painter.window)
        self.page = None
        if key in ("c", "r", "x"):
            self._change_tabs(key)
        elif key in ("n", "p"):
            tabs.step(1 if key == "n" else -1)
        elif key == "[":
            self.page = Scrollback(tabs.active, size)
            self._painter.read_again()
        elif key == "?":
            self.page = Help(self._keys, size, read_only=self._read_only)
        elif key.isdigit() and int(key) <= len(tabs.all):
            tabs.select(tabs.all[int(key) - 1])
        elif key.isdigit():
            self._say(f"there is no tab {key}")

    def _change_tabs(self, key: str) -> None:
        if self._read_only:
            self._say("a read-only viewer cannot open or close tabs")
        elif key == "c":
            self._tabs.open_shell()
        elif key == "r":
            self._tabs.retry_startup()
        else:
            self._ask_to_close(self._tabs.active)

    def _ask_to_close(self, tab: Tab) -> None:
        def answer(key: str) -> None:
            if key in ("y", "Y") and tab in self._tabs.all:
                self._tabs.close(tab)

        text = f"Close {tab.name}{'' if tab.ended else ' and end its program'}?"
        self.question = Question(text, "y/n", answer)
