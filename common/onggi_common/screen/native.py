"""The parts of libghostty that pyghostty offers only through its raw C layer."""

from collections.abc import Callable
from typing import Any

from onggi_common.screen.ghostty import Terminal, check, ffi, init_sized, lib, union_fn

# A column, and a row counted from the top of the scrollback.
Point = tuple[int, int]

_SCREEN_EXTRAS = ("charsets", "hyperlink", "protection", "style")


def handle(terminal: Terminal) -> Any:
    return terminal._t[0]


def set_option(terminal: Terminal, name: str, value: Any) -> None:
    option = getattr(lib, f"GHOSTTY_TERMINAL_OPT_{name}")
    check(lib.ghostty_terminal_set(handle(terminal), option, value), name)


def scroll_to(terminal: Terminal, row: int) -> None:
    # cffi cannot pass a union by value. A point has the same layout: a tag, then two 64-bit words.
    scroll = union_fn("ghostty_terminal_scroll_viewport", "void(*)(GhosttyTerminal, GhosttyPointS)")
    target = ffi.new("GhosttyTerminalScrollViewport*")
    target.tag, target.value.row = lib.GHOSTTY_SCROLL_VIEWPORT_ROW, row
    scroll(handle(terminal), ffi.cast("GhosttyPointS*", target)[0])


def _allocated(call: Callable[[Any, Any], int]) -> bytes | None:
    pointer, length = ffi.new("uint8_t**"), ffi.new("size_t*")
    if call(pointer, length) != lib.GHOSTTY_SUCCESS:
        return None
    try:
        return bytes(ffi.buffer(pointer[0], length[0])) if length[0] else b""
    finally:
        lib.ghostty_free(ffi.NULL, pointer[0], length[0])


def _format(terminal: Terminal, options: Any) -> bytes:
    formatter = ffi.new("GhosttyFormatter*")
    check(
        lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, handle(terminal), options[0]),
        "formatter",
    )
    try:
        output = _allocated(
            lambda *out: lib.ghostty_formatter_format_alloc(formatter[0], ffi.NULL, *out)
        )
        return output or b""
    finally:
        lib.ghostty_formatter_free(formatter[0])


def _selecting(terminal: Terminal, start: Point, end: Point) -> tuple[Any, Any]:
    """Formatter options, and the selection that they point to, which must be kept alive."""
    selection = init_sized("GhosttySelection")
    selection.start = terminal.ref(*start, "screen")[0]
    selection.end = terminal.ref(*end, "screen")[0]
    options = init_sized("GhosttyFormatterTerminalOptions")
    options.emit, options.selection = lib.GHOSTTY_FORMATTER_FORMAT_VT, selection
    return options, selection


def format_rows(terminal: Terminal, first: int, last: int, *, unwrap: bool) -> bytes:
    """Styled text for these rows. Blank rows at the end are left out."""
    options, _selection = _selecting(terminal, (0, first), (terminal.get("cols") - 1, last))
    options.unwrap = unwrap
    return _format(terminal, options)


def modifies_other_keys(terminal: Terminal) -> bool:
    options, _selection = _selecting(terminal, (0, 0), (0, 0))
    options.extra.keyboard = True
    return b"\x1b[>4;2m" in _format(terminal, options)


def format_state(terminal: Terminal, *extras: str) -> bytes:
    """The sequences that restore these parts of the state, which have no getter."""
    # The formatter cannot leave out the text, so we ask for one cell and strip that off.
    options, _selection = _selecting(terminal, (0, 0), (0, 0))
    cell = _format(terminal, options)
    for name in extras:
        setattr(options.extra.screen if name in _SCREEN_EXTRAS else options.extra, name, True)
    state = _format(terminal, options)
    return state.removesuffix(cell) if extras == ("tabstops",) else state.removeprefix(cell)


def unfinished_sequence(terminal: Terminal) -> bytes | None:
    """The start of the sequence or character being parsed; None if it was too long to keep."""
    return _allocated(
        lambda *out: lib.ghostty_terminal_continuation_alloc(handle(terminal), ffi.NULL, *out)
    )
