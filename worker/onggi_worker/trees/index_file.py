"""Writes a new git index (version 2, as in gitformat-index) for files that we have just made.

Git records a file's times and inode only when it has hashed or written that file itself, and no
command lets us supply them. Without them, the first `git status` would read every file again.
"""

import hashlib
import os
import struct
from collections.abc import Mapping
from pathlib import Path

_STATUS = struct.Struct("!10I")
_LOW_BITS = 2**32 - 1
_LONGEST_NAME = 0xFFF  # A longer name is stored with this length.


def write_index(
    path: Path, files: Mapping[str, tuple[str, os.stat_result]], object_format: str
) -> None:
    """`files` gives each path's `MODE ID STAGE`, of stage 0, and its status."""
    parts = [b"DIRC", struct.pack("!2I", 2, len(files))]
    for name, (entry, found) in sorted((os.fsencode(p), file) for p, file in files.items()):
        mode, object_id, _ = entry.split(" ")
        numbers = (
            *divmod(found.st_ctime_ns, 10**9),
            *divmod(found.st_mtime_ns, 10**9),
            *(found.st_dev, found.st_ino, int(mode, 8), found.st_uid, found.st_gid, found.st_size),
        )
        record = (
            _STATUS.pack(*[number & _LOW_BITS for number in numbers])
            + bytes.fromhex(object_id)
            + min(len(name), _LONGEST_NAME).to_bytes(2)
            + name
        )
        parts += record, bytes(8 - len(record) % 8)
    content = b"".join(parts)
    path.write_bytes(content + hashlib.new(object_format, content).digest())
