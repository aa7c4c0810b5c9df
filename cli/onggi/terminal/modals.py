"""The views that take the keyboard from the program: a question, the help and the scrollback."""

from collections.abc import Callable
from dataclasses import dataclass

from onggi.state.config import Keys, key_label
from onggi.terminal.tab import Tab
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size

_HIDE_CURSOR = "\x1b[?25l"
# This ends any unfinished sequence, and leaves the alternate screen to show the lines beneath it.
_TO_HISTORY = "\x18\x1b[?1049l"
_ALTERNATE_SCREENS = (47, 1047, 1049)
_FAR = 10**9


@dataclass(frozen=True)
class Question:
    """A question is shown in the bar, where no program can paint. Only a key answers it."""

    text: str
    answers: str
    # This is called with the name of the next key, whichever it is.
    on_key: Callable[[str], None]


class Help:
    def __init__(self, keys: Keys, size: Size, *, read_only: bool) -> None:
        prefix, leave = key_label(keys.prefix), key_label(keys.leave)
        rows = [
            (leave, "Leave; everything keeps running", True),
            (f"{prefix} c", "Open a shell in a new tab", not read_only),
            (f"{prefix} n, p", "Next tab, previous tab", True),
            (f"{prefix} 1-9", "Go to that tab", True),
            (f"{prefix} x", "Close this tab and end its program", not read_only),
            (f"{prefix} r", "Try a failed install, service or setup again", not read_only),
            (f"{prefix} [", "Scroll back: arrows, PgUp, PgDn, g, G, wheel", True),
            (f"{prefix} {leave}", f"Send {leave} to the program", not read_only),
            (f"{prefix} {prefix}", f"Send {prefix} to the program", not read_only),
            ("F7, F8, F9", "When a connection asks: allow, allow and add, refuse", not read_only),
            ("", "", True),
            ("[1 name]", "The tab that you are in", True),
            ("2 name•", "Output that you have not seen", True),
            ("3 name!", "The link is lost, and is being made again", True),
        ]
        width = max(len(key) for key, _, _ in rows)
        self._lines = [
            "",
            *(f"  \x1b[1m{key:{width}}\x1b[m  {effect}" for key, effect, shown in rows if shown),
            "",
            "  \x1b[2mChange the two keys under [keys] in config.toml.\x1b[m",
        ]
        self.resize(size)

    def resize(self, size: Size) -> None:
        self.screen = Screen(size)
        text = "\r\n".join(self._lines[: size.rows])
        self.screen.feed(f"\x1b[?7l{_HIDE_CURSOR}{text}".encode())


class Scrollback:
    """A frozen copy of a tab, so that new output does not move what the user is reading."""

    def __init__(self, tab: Tab, size: Size) -> None:
        self._tab = tab
        self._size = size
        self._back = 0
        self.load()

    @property
    def status(self) -> str:
        rows = self.screen.scrollback_rows()
        loading = not self.complete and self._tab.link
        return f"scrollback {min(self._back, rows)}/{rows}" + (" loading" if loading else "")

    def load(self) -> None:
        """Copies the tab, and asks for the older lines if it lacks them."""
        source = self._tab.screen
        self.complete = self._tab.has_scrollback
        self.screen = Screen(source.size)
        beneath = _TO_HISTORY if any(map(source.mode, _ALTERNATE_SCREENS)) else "\x18"
        self.screen.feed(source.repaint() + (beneath + _HIDE_CURSOR).encode())
        self.resize(self._size)
        if not self.complete and self._tab.link:
            self._tab.link.ask_for_scrollback()

    def resize(self, size: Size) -> None:
        self._size = size
        self.screen.resize(size)
        self.move(0)

    def press(self, key: str) -> None:
        page = max(self._size.rows - 1, 1)
        for keys, rows in (
            (("up", "k"), 1),
            (("down", "j", "enter"), -1),
            (("page up", "b"), page),
            (("page down", "f", " "), -page),
            (("u",), page // 2),
            (("d",), -(page // 2)),
            (("home", "g"), _FAR),
            (("end", "G"), -2 * _FAR),
        ):
            if key in keys:
                self.move(rows)

    def move(self, rows: int) -> None:
        # While older lines are on their way, a move past the top is kept for when they come.
        available = self.screen.scrollback_rows()
        top = available if self.complete or not self._tab.link else _FAR
        self._back = min(max(self._back + rows, 0), top)
        self.screen.look_back(min(self._back, available))
