"""Writes a program's copy as an OSC 52 sequence of our own making. Nothing here reads."""

import base64

MAX_COPY_BYTES = 512 * 2**10
# Pasted later, an escape could end the paste's brackets and have the rest run as commands.
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - set(b"\t\n\r"))


def copy_sequence(data: bytes) -> tuple[str, str]:
    """What to send the user's terminal, and what to tell the user."""
    if len(data) > MAX_COPY_BYTES:
        return "", "not copied: over 512 KiB"
    if not (text := data.decode(errors="replace").translate(_CONTROLS)):
        return "", "nothing to copy"
    sequence = f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a"
    return sequence, f"copied {len(text):,} character{'s' * (len(text) > 1)}"
