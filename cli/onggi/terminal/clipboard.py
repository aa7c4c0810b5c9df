"""Passes a program's copy to the user's clipboard with OSC 52. It never reads the clipboard."""

import base64

MAX_COPY_BYTES = 512 * 2**10
# When the text is pasted later, an escape in it could end the bracketed paste, and the rest would
# run as commands.
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - set(b"\t\n\r"))


def copy_sequence(data: bytes) -> tuple[str, str]:
    """Gives the sequence for the user's terminal, and the notice for the user."""
    if len(data) > MAX_COPY_BYTES:
        return "", "not copied: over 512 KiB"
    if not (text := data.decode(errors="replace").translate(_CONTROLS)):
        return "", "nothing to copy"
    sequence = f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a"
    return sequence, f"copied {len(text):,} character{'s' * (len(text) > 1)}"
