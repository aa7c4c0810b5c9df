"""Unix socket addresses hold 107 bytes, which a deep state directory can exceed."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """An address for `path` that fits, valid in this process until the block ends."""
    if sys.platform != "linux":
        yield str(path)  # Only links to boxes have sockets there, and their paths are short.
        return
    directory = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)
