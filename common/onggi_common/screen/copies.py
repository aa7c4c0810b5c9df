"""Copies of a terminal, for state that can be read only by changing it."""

import weakref
from typing import Any

from onggi_common.screen.ghostty import Terminal, check, ffi, lib
from onggi_common.screen.native import handle

_FIRST_TRY_BYTES = 2**17


def copy_of(terminal: Terminal, *, scrollback: bool) -> Terminal:
    """Copies the terminal. Without `scrollback`, the cost does not grow with the scrollback."""
    if scrollback:
        whole, _ = _snapshot(terminal, float("inf"))
        copy = _decode(whole, lib.ghostty_snapshot_decoder_decode)
    else:
        # Both screens come first in a snapshot, and can be decoded alone.
        limit, copy, cut = _FIRST_TRY_BYTES, None, True
        while cut and not copy:
            start, cut = _snapshot(terminal, limit)
            copy, limit = _decode(start, lib.ghostty_snapshot_decoder_ready), limit * 4
    if not copy:
        raise RuntimeError("libghostty could not copy the screen")
    return copy


def _snapshot(terminal: Terminal, limit: float) -> tuple[bytearray, bool]:
    """Encodes the terminal, stopping after `limit` bytes. Also returns whether it stopped early."""
    written = bytearray()

    def write(_userdata: Any, data: Any, length: int) -> bool:
        written.extend(ffi.buffer(data, length))
        return len(written) < limit

    callback = ffi.callback("GhosttyWriterFn", write)
    lib.ghostty_snapshot_encode(handle(terminal), ffi.new("GhosttyWriter*", [callback])[0])
    return written, len(written) >= limit


def _decode(snapshot: bytearray, decode: Any) -> Terminal | None:
    decoder, decoded = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
    source = ffi.from_buffer("uint8_t[]", snapshot)
    check(lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, source, len(source)), "copy")
    result = decode(decoder[0], decoded)
    lib.ghostty_snapshot_decoder_free(decoder[0])
    if result != lib.GHOSTTY_SUCCESS:
        return None
    copy = Terminal(1, 1)
    copy.close()
    copy._t, copy._free = decoded, weakref.finalize(copy, lib.ghostty_terminal_free, decoded[0])
    return copy
