"""Shortens the address of a Unix socket, which holds 107 bytes. A deep path can exceed that."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """An address for `path` that fits, valid in this process until the block ends."""
    if sys.platform != "linux":
        yield str(path)  # There, only connections to remote boxes use sockets, with short paths.
        return
    directory = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)
