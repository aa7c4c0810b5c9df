"""Encodes input events for one program, and withholds the rest of a paste that an outage cut."""

from onggi.terminal.input_modes import BRACKETED_PASTE
from onggi.terminal.keys import PASTE_END, PASTE_START, Signal
from onggi_common.screen.emulator import Screen

Input = bytes | Signal


class InputEncoder:
    def __init__(self) -> None:
        # This stays set after the link is back, until a key gets through.
        self.discarded = False
        self._pasting = self._paste_is_bracketed = self._paste_is_cut = False
        # This holds the end marker of a paste that was cut. A program that never gets it takes
        # every later key for more of the paste.
        self._owed = b""

    def link_lost(self, *, dropped_input: bool) -> None:
        self._paste_is_cut = self._pasting
        self.discarded |= dropped_input or self._pasting

    def encode(self, event: Input, screen: Screen, *, link_is_up: bool) -> bytes:
        data = self._encode(event, screen, link_is_up)
        if link_is_up:
            data, self._owed = self._owed + data, b""
        elif event is Signal.PASTE_END and self._paste_is_bracketed:
            self._owed = PASTE_END
        return data

    def _encode(self, event: Input, screen: Screen, link_is_up: bool) -> bytes:
        if isinstance(event, bytes):
            # The rest of a paste that lost its start would run as typed commands.
            self.discarded = self._paste_is_cut or not link_is_up
            return b"" if self.discarded else event
        self._pasting = event is Signal.PASTE_START
        self._paste_is_cut = self._pasting and not link_is_up
        if self._pasting:
            self._paste_is_bracketed = screen.mode(BRACKETED_PASTE) and link_is_up
        marker = PASTE_START if self._pasting else PASTE_END
        return marker if self._paste_is_bracketed and link_is_up else b""
