import re
import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size

SIZE = Size(12, 5)
MODES = (1, 5, 6, 7, 25, 66, 1000, 1002, 1003, 1004, 1006, 2004)
NUMBERS = "".join(f"{n}\r\n" for n in range(20))


def fed(output, size=SIZE):
    screen = Screen(size)
    screen.feed(output if isinstance(output, bytes) else output.encode())
    return screen


def rows(screen):
    return [row.text.rstrip() for row in screen.changed_rows(screen.size.cols, everything=True)]


def look(screen):
    keyboard = screen.kitty_keyboard_flags(), screen.modifies_other_keys()
    return rows(screen), screen.cursor(), list(filter(screen.mode, MODES)), keyboard


# What came before the repaint, and what follows it and shows any state that was lost.
CASES = {
    "empty": ("", "x"),
    "scrolled": (NUMBERS, "x"),
    "blank rows below": (NUMBERS + "\x1b[2J\x1b[Htop", "x"),
    "blank rows in the scrollback": ("a" + "\r\n" * 9 + "b", "x"),
    "styles": ("\x1b[1;3;4:3;58;5;9;38;2;1;2;3;104ma\x1b[0;7;9;32mb", "c"),
    "erased in colour": ("\x1b[44m\x1b[2J\x1b[48;2;1;2;3m\x1b[2;3H\x1b[K\x1b[m", "x"),
    "wide and combining": ("김치e\u0301 🌶", "x"),
    "wrapped": ("0123456789abcdefghij", "x"),
    "about to wrap": ("0123456789ab", "x"),
    "margins": (NUMBERS + "\x1b[2;4r\x1b[4;1H", "a\r\nb\r\nc"),
    "origin": ("\x1b[2;4r\x1b[?6h\x1b[2;3H", "a\x1b[Hb"),
    "no wrap": ("\x1b[?7l", "0123456789abcdef"),
    "insert": ("abc\r\x1b[4h", "x"),
    "tab stops": ("\x1b[3g\x1b[4G\x1bH\rz", "\tx"),
    "line drawing": ("\x1b(0lq", "qk"),
    "cursor": ("\x1b[?25l\x1b[5 q", ""),
    "input modes": ("\x1b[?1;1000;1002;1004;1006;2004h\x1b=\x1b[>5u\x1b[>4;2m", ""),
    "alternate": (NUMBERS + "$ \x1b[?1049h\x1b[3;3H\x1b[31mfull", "x"),
    "back from alternate": (NUMBERS + "$ \x1b[?1049h\x1b[>1u\x1b[Hfull", "\x1b[?1049lx"),
    "inside a sequence": ("a\x1b[38;5", ";9mb"),
    "inside a sequence, alternate": ("$ \x1b[?1049h\x1b]0;ti", "tle\a\x1b[?1049lx"),
    "inside a huge sequence": ("\x1b[?1049ha\x1b]0;" + "t" * 2**21, "tail\ab"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_repaint_brings_any_terminal_to_the_same_state(case):
    before, after = CASES[case]
    original = fed(before)
    copy = fed(NUMBERS + "\x1b[?1049h\x1b[?1003h\x1b[45mleft over\x1b]0;unfinished")
    copy.feed(original.repaint())
    assert look(copy) == look(original)
    for screen in (original, copy):
        screen.feed(after.encode())
    assert look(copy) == look(original)
    assert copy.text() == original.text()


def test_a_repaint_can_fall_inside_a_character():
    start, rest = "김".encode()[:2], "김".encode()[2:]
    assert fed(fed(start).repaint() + rest).text() == "김"


pieces = st.sampled_from(
    [
        *("a", "word ", "0123456789abc", "김", "e\u0301", "\r\n", "\n", "\t", "\b", "\x1bM"),
        *(f"\x1b[{each}" for each in ("31m", "44m", "1;7m", "m", "K", "1K", "J", "2J", "2X")),
        *(f"\x1b[{each}" for each in ("H", "3;11H", "L", "M", "P", "2@", "S", "T", "2;4r", "r")),
        *("\x1b[?1049h", "\x1b[?1049l"),
    ]
)


@given(st.lists(pieces, max_size=60))
def test_a_repaint_looks_the_same_after_any_output(output):
    original = fed("".join(output))
    assert look(fed(original.repaint())) == look(original)


@given(st.lists(pieces, max_size=40))
def test_changed_rows_are_enough_to_keep_a_picture(output):
    screen, picture = fed(""), {}
    for piece in ["", *output, "\x1bc"]:
        screen.feed(piece.encode())
        picture |= {row.y: row.text.rstrip() for row in screen.changed_rows(SIZE.cols)}
        assert list(picture.values()) == rows(screen)


@given(st.lists(st.binary(max_size=8) | pieces.map(str.encode) | st.text().map(str.encode)))
def test_rows_hold_only_text_colours_and_columns(output):
    for row in rows(fed(b"\x7f\xc2\x9b" + b"".join(output))):
        assert not re.search(r"[\x00-\x1f\x7f-\x9f]", re.sub(r"\x1b\[[\d;:]+[mG]", "", row))


def test_rows_keep_colours_in_the_form_that_themes_apply_to():
    screen = fed("\x1b[31ma\x1b[0;1;103mb\x1b[0;38;5;200;48;2;1;2;3mc\x1b[m김d")
    assert rows(screen)[0] == (
        "\x1b[0;31ma\x1b[0;1;103mb\x1b[0;38;5;200;48;2;1;2;3mc\x1b[0m김\x1b[6Gd"
    )


def test_a_row_is_never_cut_inside_a_character():
    assert fed("ab김치").changed_rows(3)[0][1:3] == ("ab", 2)


def test_scrollback_is_bounded_and_can_be_left_out():
    screen = fed("".join(f"{n}\r\n" for n in range(50_000)), Size(200, 50))
    assert 10_050 <= len(fed(screen.repaint(), screen.size).text().split()) < 12_000
    assert len(fed(screen.repaint(scrollback=False), screen.size).text().split()) == 49


@pytest.mark.parametrize(
    "read",
    [
        Screen.text,
        lambda screen: fed(screen.repaint(), screen.size).text(),
        lambda screen: screen.picture(scrollback=True).decode(),
    ],
)
def test_a_flood_leaves_exactly_its_last_lines(read):
    screen, count = Screen(Size(200, 50)), 60_000
    screen.feed(b"".join(b"\x1b[3%dm%d\x1b[m\r\n" % (n % 8, n) for n in range(count)))
    lines = re.sub(r"\x1b\[[\d;]*m", "", read(screen)).split()
    assert 10_049 <= len(lines) < 10_400
    assert lines == [str(n) for n in range(count - len(lines), count)]


def test_lines_that_need_more_memory_are_kept_after_a_flood():
    screen = fed("\r\n" * 100_000, Size(80, 24))
    for n in range(10_000):
        colours = "".join(f"\x1b[38;2;{n % 256};{x};0mx" for x in range(8))
        screen.feed(f"{n}{colours}\r\n".encode())
    assert screen.text().split() == [f"{n}xxxxxxxx" for n in range(10_000)]


def test_a_flood_reuses_its_memory():
    screen = Screen(Size(200, 50))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    screen.feed(b"x\r\n" * 500_000)
    # Those lines fill 200,000 pages of 4 KiB, and the scrollback holds 8,192.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 50_000


def test_a_resize_ends_synchronized_output():
    screen = fed("\x1b[?2026h")
    assert screen.mode(2026)
    screen.resize(Size(20, 5))
    assert not screen.mode(2026)


@pytest.mark.parametrize(
    ("query", "reply"),
    [
        ("\x1b[2;3H\x1b[6n", b"\x1b[2;3R"),
        ("\x1b[18t", b"\x1b[8;5;12t"),
        ("\x1b[>1u\x1b[?u", b"\x1b[?1u"),
        ("\x1b]11;?\a", b"\x1b]11;rgb:0000/0000/0000\a"),
        ("\x1b]52;c;?\a", b""),
        ("\x1b]0;title\a\x1b[21t", b""),
        ("\x1b_Gi=1,a=q,s=1,v=1,f=24;AAAA\x1b\\", b""),
    ],
)
def test_answers(query, reply):
    screen, replies = fed(""), []
    screen.answer_queries(replies.append)
    screen.feed(query.encode())
    assert b"".join(replies) == reply


def test_a_program_cannot_change_the_width():
    screen = fed("\x1b[?40h\x1b[?3h")
    screen.feed(b"0123456789abc")
    assert rows(screen)[:2] == ["0123456789ab", "c"]
