import asyncio
import re

from hypothesis import given
from hypothesis import strategies as st

from onggi.terminal.bar import Label, question_bar, tab_bar
from onggi.terminal.frame_rate import Pacer
from onggi.terminal.input_modes import InputModes
from onggi.terminal.painter import Painter
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size


class Window:
    """A session's screen, painted onto a second emulator that stands for the user's terminal."""

    def __init__(self, session, window):
        self.screen, self.terminal, self.painter = Screen(session), Screen(window), Painter(window)

    def show(self, output):
        self.screen.feed(output.encode())
        frame = self.painter.frame(self.screen, "BAR\x1b[K", InputModes.of(self.screen))
        self.terminal.feed(frame.encode())
        return frame


def test_no_program_can_paint_over_the_bar():
    window = Window(Size(5, 2), Size(5, 3))
    window.show("old\x1bc\x1b[2J\x1b[0;0H\x1b[9A12345\r\n67890")
    assert window.terminal.text() == "BAR\n12345\n67890"


def test_only_changed_rows_are_sent():
    window = Window(Size(20, 5), Size(20, 6))
    window.show("first\r\nsecond")
    assert "first" not in window.show("!")
    assert window.show("") == ""
    assert window.terminal.text() == "BAR\nfirst\nsecond!"


def test_a_larger_screen_is_cut_and_follows_the_cursor():
    window = Window(Size(20, 6), Size(4, 3))
    window.show("one\r\ntwo\r\nthree\r\nfour")
    assert window.terminal.text() == "BAR\nthre\nfour"
    window.show("\x1b[H")
    assert window.terminal.text() == "BAR\none\ntwo"


def test_modes_follow_sequences_that_come_a_byte_at_a_time():
    window = Window(Size(20, 5), Size(20, 6))
    for output, modes in [
        ("\x1b[?1h", InputModes(switches=frozenset({1}))),
        ("\x1b[>4;2m", InputModes(switches=frozenset({1}), modify_other_keys=True)),
        ("\x1bc", InputModes()),
        ("\x1b=\x1b[>5u", InputModes(keypad=True, kitty_flags=5)),
    ]:
        for character in output:
            window.show(character)
        assert InputModes.of(window.terminal) == modes


_DRAWING = [
    "a",
    "long text",
    "\r\n",
    "\x1bM",
    "\x1b[H",
    "\x1b[9;2H",
    "\x1b[2J",
    "\x1b[L",
    "\x1b[41m",
]


@given(st.lists(st.sampled_from([*_DRAWING, "\x1b[?1049h", "\x1b[?1049l"])), st.integers(2, 8))
def test_frame_by_frame_gives_what_one_whole_frame_would(outputs, height):
    window = Window(Size(12, 6), Size(10, height))
    for output in ["", *outputs]:
        window.show(output)
    built_up = window.terminal.changed_rows(10, everything=True)
    window.painter.start_over(window.painter.window)
    window.show("")
    assert window.terminal.changed_rows(10, everything=True) == built_up


def test_a_programs_escapes_never_reach_the_terminal():
    frame = Window(Size(20, 5), Size(20, 6)).show(
        "\x1b]52;c;?\a\x1b]52;c;aGk=\a\x1b]0;title\a\x1b[21t\x1b[6n\x1bP$qm\x1b\\\x1b[8;1;1t"
        "\x1b]1337;File=:\a\x1b]8;;file:///x\x1b\\link\x1b_Ga=q\x1b\\\x05\x9b6n"
    )
    assert re.sub(r"\x1b\[(\?(25|2026)[hl]|[\d;]*[HKm])", "", frame) == "BARlink6n"


def drawn(bar, cols):
    screen = Screen(Size(cols, 2))
    screen.feed(bar.encode() + b"|")
    assert screen.cursor()[:2] == (1, 1), "the bar fills exactly one row"
    return screen.text().removesuffix("|")


def test_the_bar_marks_tabs_and_shows_names_as_text():
    labels = [Label("a", True, lost=True), Label("김치", unseen=True), Label("c", state="exit 3")]
    text = drawn(tab_bar("j\x1b[2J", labels, 60, hints=["unneeded hint", "leave"]), 60)
    assert text == "j\\x1b[2J [1 a!] 2 김치•  3 c (exit 3) " + " leave ".rjust(21)


@given(st.integers(2, 120), st.integers(0, 63), st.sampled_from(["", "link lost " * 9]))
def test_any_number_of_tabs_in_any_window_shows_the_active_one(cols, active, status):
    labels = [Label(f"탭{n}", active=n == active) for n in range(64)]
    text = drawn(tab_bar("jar", labels, cols, status=status, hints=["leave"]), cols)
    assert f"[{active + 1} 탭{active}]" in text or cols < 18


def test_hidden_tabs_are_counted_and_keep_their_mark():
    labels = [Label("tab", active=n == 4, unseen=n == 8) for n in range(9)]
    assert drawn(tab_bar("jar", labels, 28), 28) == "<3  4 tab [5 tab] 6 tab  3•>"


def test_a_long_question_keeps_its_answers():
    assert drawn(question_bar("Close a very long name?", "y/n", 16), 16) == "Close a v… y/n "


class SteppedLoop(asyncio.SelectorEventLoop):
    now = 1000.0

    def time(self):
        return self.now


def test_a_flood_is_painted_at_a_bounded_rate_and_an_echo_at_once():
    async def run():
        loop, frames = asyncio.get_running_loop(), []
        pacer = Pacer(lambda: frames.append(loop.now))

        async def output(after, **options):
            loop.now += after
            pacer.request(**options)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            return len(frames)

        for _ in range(1000):
            flooded = await output(0.001)
        assert 60 <= flooded <= 66
        pacer.expect_echo()
        assert await output(0) == flooded + 1
        assert await output(1, mid_frame=True) == flooded + 1
        assert await output(0) == flooded + 2
        pacer.expect_echo()  # A key that nothing answers may still have changed the bar.
        loop.now += 0.01
        for _ in range(3):
            await asyncio.sleep(0)
        assert len(frames) == flooded + 3

    with asyncio.Runner(loop_factory=SteppedLoop) as runner:
        runner.run(run())
