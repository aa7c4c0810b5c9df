from onggi.terminal.input_encoder import InputEncoder
from onggi.terminal.keys import Signal
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size


def test_a_paste_that_ends_in_an_outage_is_closed_before_the_next_key():
    encoder, screen = InputEncoder(), Screen(Size(20, 5))
    screen.feed(b"\x1b[?2004h")

    def send(*events, link_is_up=True):
        return b"".join(encoder.encode(each, screen, link_is_up=link_is_up) for each in events)

    assert send(Signal.PASTE_START, b"first") == b"\x1b[200~first"
    encoder.link_lost(dropped_input=False)
    assert send(b"rest", Signal.PASTE_END, b"typed", link_is_up=False) == b""
    assert send(Signal.PASTE_START, b"again", Signal.PASTE_END, link_is_up=False) == b""
    assert send(b"a", b"b") == b"\x1b[201~ab"
