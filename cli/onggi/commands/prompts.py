"""Reads a prompt from a file or a pipe."""

import sys
from typing import BinaryIO

from onggi.errors import UsageError

_MOST_BYTES = 2**18  # This is over the server's limit, so the server's message names that limit.


def read_prompt(argument: str | None, file: str | None) -> str | None:
    """The prompt is the file's text, or else the argument, where `-` means stdin."""
    if file is None:
        return _read(sys.stdin.buffer, "stdin") if argument == "-" else argument
    if argument is not None:
        raise UsageError("there is both a prompt and --prompt-file; drop one")
    try:
        with open(file, "rb") as stream:
            return _read(stream, file)
    except OSError as error:
        raise UsageError(f"cannot read the prompt in {file}: {error.strerror}") from None


def _read(stream: BinaryIO, name: str) -> str:
    data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise UsageError(f"the prompt in {name} is too long; put it in the tree, and name the file")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"the prompt in {name} is not UTF-8; save it as that") from None
    return text.replace("\r\n", "\n").rstrip("\n")
