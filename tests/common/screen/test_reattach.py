"""A repaint followed by the rest of the output gives what all of the output gives."""

import random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size

SIZE = Size(12, 5)
MODES = (1, 5, 6, 7, 12, 25, 45, 66, 69, 1000, 1002, 1004, 1006, 1007, 2004, 2026, 2027)

TEXT = (
    "a",
    "word ",
    "0123456789abc",
    "lqk",
    "김",
    "김치김치김치",
    "e\u0301",
    "👩‍🌾",
    "❤️",
    "q\x1b[3b",
)
CONTROLS = ("\r\n", "\r\n\r\n\r\n", "\n", "\r", "\t", "\b", "\x0e", "\x0f")
ESCAPES = ("7", "8", "M", "H", "(0", "(B", ")0", "=", "]8;;http://a.test\a", "]8;;\a")
PENS = ("m", "31m", "44m", "1;7m", "4:3;48;2;1;2;3m", '1"q', '0"q', "5 q", "2 q", "0 q")
EDITS = ("K", "1K", "2K", "?K", "J", "1J", "2J", "2X", "L", "M", "P", "2@", "S", "T", "3g")
MOVES = ("H", "3;11H", "5;12H", "2A", "3C", "2;4r", "r", "4h", "4l")
KEYBOARD = (">1u", ">7u", "=3u", "<u", ">4;2m", "?7;2004s", "?7;2004r")
SWITCHES = [f"?{mode}{to}" for mode in (6, 7, 25, 47, 1002, 1049, 2004, 2027) for to in "hl"]
PIECES = [
    *TEXT,
    *CONTROLS,
    *(f"\x1b{each}" for each in ESCAPES),
    *(f"\x1b[{each}" for each in (*PENS, *EDITS, *MOVES, *KEYBOARD, *SWITCHES)),
]
# Brings what is hidden into view, a step at a time.
PROBES = ("xq", "\ty", "\x1b8", "xq", "\x1b[<u", "\x1b[<u", "\x1b[?7;2004r", "\x1b[?2J", "\n" * 5)


def fed(output, size=SIZE):
    screen = Screen(size)
    screen.feed(output if isinstance(output, bytes) else output.encode())
    return screen


def look(screen):
    rows = []
    for back in range(screen.scrollback_rows(), 0, -screen.size.rows):
        screen.look_back(back)
        rows += screen.changed_rows(screen.size.cols, everything=True)[:back]
    screen.look_back(0)
    rows += screen.changed_rows(screen.size.cols, everything=True)
    return {
        "rows": [row.text.rstrip() for row in rows],
        "wraps": [row.wraps for row in rows[:-1]],
        "cursor": screen.cursor(),
        "modes": list(filter(screen.mode, MODES)),
        "keyboard": (screen.kitty_keyboard_flags(), screen.modifies_other_keys()),
    }


def check(before, after, size=SIZE):
    whole, watched = fed(before, size), fed(before, size)
    reattached = fed(watched.repaint(), size)
    for step in (
        b"",
        after,
        *map(str.encode, (*PROBES, "\x1b[?1049l", *PROBES, "\x1b[?47h", *PROBES)),
    ):
        for screen in (whole, watched, reattached):
            screen.feed(step)
        expected = look(whole)
        assert look(reattached) == expected, (before, after, step)
        assert look(watched) == expected, "being watched changed the screen"


def is_a_documented_exception(screen):
    """A wrap out of the bottom row, or a cursor that origin mode cannot address."""
    if screen.changed_rows(screen.size.cols, everything=True)[-1].wraps:
        return True
    y = screen.cursor().y
    screen.feed(b"\x1b[H")
    top = screen.cursor().y
    screen.feed(b"\x1b[999H")
    return not top <= y <= screen.cursor().y


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=10, max_size=80), st.integers(0, 60))
def test_a_repaint_and_the_rest_equal_all_the_output(pieces, rest):
    output = "".join(pieces).encode()
    cut = max(len(output) - rest, 0)
    assume(not is_a_documented_exception(fed(output[:cut])))
    check(output[:cut], output[cut:])


CASES = {
    "saved cursor": ("\x1b[3;4H\x1b[31m\x1b(0\x1b7\x1b[m\x1b(B\x1b[H", "\x1b8q"),
    "saved about to wrap": ("0123456789ab\x1b7\x1b[3H", "\x1b8x"),
    "saved origin": ("\x1b[2;4r\x1b[?6h\x1b7\x1b[?6l", "\x1b8\x1b[Hx"),
    "saved on each screen": ("a\x1b[?1049h\x1b[4;4H\x1b7\x1b[H", "\x1b8x\x1b[?1049ly"),
    "kitty stacks": ("\x1b[>1u\x1b[>0u\x1b[>5u\x1b[?1049h\x1b[>7u\x1b[>2u", ""),
    "about to wrap, with origin": ("\x1b[2;4r\x1b[?6h0123456789김", "x"),
    "side margins": ("\x1b[?69h\x1b[3;6s\x1b[2;3Habcd", "efg\r\nh"),
    "repeat": ("ab\r\ncd\x1b[Hx", "\x1b[3b"),
    "repeated line": ("\x1b(0q", "\x1b[3b"),
    "wrap before a wide character": ("0123456789a김치", "x"),
    "wrap out of the scrollback": ("0123456789abcd\r\n\r\n\r\n\r\n", "x"),
    "hidden alternate screen": ("\x1b[?47hkept\x1b[?47l", "\x1b[?47h"),
    "inside a character, on the last cell": ("\x1b[5;1H0123456789ab\udcea", "\udcb9\udc80"),
}


@pytest.mark.parametrize("case", CASES)
def test_hidden_state_is_carried(case):
    check(*(part.encode(errors="surrogateescape") for part in CASES[case]))


@pytest.mark.parametrize("seed", range(10))
def test_the_scrollback_keeps_its_colours_and_wraps(seed):
    pieces = [*TEXT, "\r\n", "\r\n", "\t", *(f"\x1b[{each}" for each in (*PENS[:5], "K", "2X"))]
    whole = fed("".join(random.Random(seed).choices(pieces, k=300)))
    assert whole.scrollback_rows() > 20
    assert look(fed(whole.repaint())) == look(whole)


@pytest.mark.parametrize("cols", [10, 80, 1000])
def test_ten_thousand_lines_are_kept_at_any_width_and_on_either_screen(cols):
    size = Size(cols, 24)
    numbers = "".join(f"{n}\r\n" for n in range(30_000))
    reattached = fed(fed(numbers + "\x1b[?1049h", size).repaint() + b"\x1b[?1049l", size)
    kept = reattached.text().split()
    assert kept[-10_023:] == numbers.split()[-10_023:]
    assert len(kept) <= 10_024 + 50_000 // cols


def test_colours_titles_and_links_are_carried():
    before = "\x1b]4;1;#010203\a\x1b]11;#040506\a\x1b]2;jar\a\x1b]8;;http://a.test\aa\x1b]8;;\ab"
    screen, replies = fed(fed(before).repaint()), []
    screen.answer_queries(replies.append)
    screen.feed(b"\x1b]4;1;?\a\x1b]11;?\a")
    assert b"".join(replies) == b"\x1b]4;1;rgb:0101/0202/0303\a\x1b]11;rgb:0404/0505/0606\a"
    assert b"\x1b]2;jar\x1b\\" in screen.repaint()
    assert b"\x1b]8;;http://a.test\x1b\\a\x1b]8;;\x1b\\b" in screen.repaint()
