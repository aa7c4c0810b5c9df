import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.state.config import Keys
from onggi.terminal.input_modes import InputModes, mouse_report
from onggi.terminal.keys import PASTE_END, PASTE_START, Command, KeyReader, Mouse, Signal, split_key
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size

CTRL_D = [
    b"\x04",
    b"\x1b[100;5u",
    b"\x1b[100;133u",
    b"\x1b[100;69:1u",
    b"\x1b[1074::100;5u",
    b"\x1b[27;5;100~",
    b"\x1b[27;5;68~",
]
CTRL_B = [b"\x02", b"\x1b[98;5u", b"\x1b[98;133u", b"\x1b[27;5;98~"]


def read(*chunks, **keys):
    """The events, with neighbouring bytes joined."""
    reader, events = KeyReader(Keys(**keys)), []
    for event in [*(each for chunk in chunks for each in reader.feed(chunk)), *reader.flush()]:
        if events and isinstance(event, bytes) and isinstance(events[-1], bytes):
            events[-1] += event
        else:
            events.append(event)
    return events


def screen_with(output):
    screen = Screen(Size(300, 23))
    screen.feed(output.encode())
    return screen


@pytest.mark.parametrize("key", CTRL_D)
def test_ctrl_d_leaves_in_every_encoding(key):
    assert read(b"a" + key) == [b"a", Signal.LEAVE]


@pytest.mark.parametrize("prefix", CTRL_B)
def test_the_prefix_sends_the_key_itself(prefix):
    for key in CTRL_D + CTRL_B:
        assert read(prefix, key) == [key]
    assert read(prefix, b"z\x04") == [prefix + b"z", Signal.LEAVE]


@pytest.mark.parametrize("prefix", CTRL_B)
@pytest.mark.parametrize(
    ("typed", "key"),
    [
        (b"c", "c"),
        (b"[", "["),
        (b"\x1b[99u\x1b[99;1:3u", "c"),
        (b"\x1b[1089::99u", "c"),
        (b"\x1b[49;129u", "1"),
        (b"\x1b[47;2u", "?"),
        (b"\x1b[45:63;2u", "?"),
        (b"\x1b[45;2;63u", "?"),
        (b"\x1b[27;2;63~", "?"),
    ],
)
def test_the_key_after_the_prefix_is_a_command_in_every_encoding(prefix, typed, key):
    assert read(prefix + typed + b"ls") == [Command(key), b"ls"]


@pytest.mark.parametrize("prefix", [b"\x00", b"\x1b[32;5u", b"\x1b[27;5;32~"])
@pytest.mark.parametrize("leave", [b"\x1d", b"\x1b[93;5u", b"\x1b[27;5;93~"])
def test_rebound_keys_free_the_usual_ones(prefix, leave):
    events = read(b"\x02\x04" + prefix + leave + prefix + b"n" + leave, prefix=" ", leave="]")
    assert events == [b"\x02\x04" + leave, Command("n"), Signal.LEAVE]


@pytest.mark.parametrize("typed", [b"\x1b[A", b"\x1bOA", b"\x1b[1;1:2A"])
def test_an_arrow_is_one_key_in_every_mode(typed):
    assert split_key(typed + b"q") == (("up", True), b"q")


def test_releases_and_modifier_keys_neither_leave_nor_end_the_prefix():
    assert read(b"\x1b[100;5:3u") == []
    control = b"\x1b[57442;1:3u\x1b[57442;5u"
    assert read(b"\x1b[98;5u\x1b[98;5:3u" + control + b"\x1b[100;5u") == [control + b"\x1b[100;5u"]


@pytest.mark.parametrize(
    "key", [b"\x1b", b"\x1b[", b"\x1bd", b"\x1b[A", b"\x1b[100u", b"\x1b[100;6u", b"\x1b[27;7;100~"]
)
def test_other_keys_pass(key):
    assert read(key) == [key]


tokens = st.sampled_from(
    [*CTRL_D, *CTRL_B, b"\x1b", b"[", b"a", b"O", b"c", b"\x1b[201", b"\x1b[<0;1;1M"]
)


@given(st.lists(tokens | st.just(PASTE_START), min_size=1).map(b"".join))
def test_a_paste_is_never_read_as_keys(text):
    events = [Signal.PASTE_START, text, Signal.PASTE_END, Signal.LEAVE]
    assert read(PASTE_START + text + PASTE_END + b"\x04") == events


@given(st.lists(tokens | st.sampled_from([PASTE_START, PASTE_END]) | st.binary()).map(b"".join))
def test_it_does_not_matter_where_reads_end(data):
    assert read(*(bytes([byte]) for byte in data)) == read(data)


@pytest.mark.parametrize(
    ("modes", "mouse", "report"),
    [
        ("1000;1006", Mouse(0, 5, 3, False), b"\x1b[<0;5;2M"),
        ("1000;1006", Mouse(0, 5, 1, False), b""),
        ("1000;1006", Mouse(0, 5, 1, True), b"\x1b[<0;5;1m"),
        ("1000", Mouse(0, 5, 3, True), b'\x1b[M#%"'),
        ("1000", Mouse(0, 250, 3, False), b""),
        ("1000;1005", Mouse(0, 250, 3, False), '\x1b[M \u011a"'.encode()),
        ("1000;1015", Mouse(0, 250, 3, False), b"\x1b[32;250;2M"),
        ("1000;1016", Mouse(0, 2, 3, False), b"\x1b[<0;9;17M"),
        ("1006", Mouse(0, 5, 3, False), b""),
    ],
)
def test_the_mouse_is_shifted_past_the_bar(modes, mouse, report):
    assert mouse_report(mouse, screen_with(f"\x1b[?{modes}h"), 0) == report


def test_modes_are_mirrored_in_order_and_taken_back():
    modes = InputModes.of(screen_with("\x1b[?1003;1002;1000;1;1004h\x1b=\x1b[>3u\x1b[>4;2m"))
    there, back = InputModes().change_to(modes), modes.change_to(InputModes())
    assert "\x1b[?1000h\x1b[?1002h\x1b[?1003h" in there
    assert InputModes.of(screen_with(there)) == modes
    assert (modes.kitty_flags, modes.modify_other_keys, modes.keypad) == (3, True, True)
    assert InputModes.of(screen_with(there + back)) == InputModes()
