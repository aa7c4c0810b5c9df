"""Tells from a file's metadata that it has not been written since it was last read.

No program can set a change time back, so an edit that keeps the size and the modification time
still changes the stamp. The inode reveals another file that was moved here with its folder.
"""

import os

# A file written twice within one tick of a coarse clock keeps its stamp.
_SETTLED_NANOSECONDS = 2 * 10**9


def stamp_of(found: os.stat_result) -> str:
    return f"{found.st_size:x} {found.st_mtime_ns:x} {found.st_ctime_ns:x} {found.st_ino:x}"


def is_settled(found: os.stat_result, began: int) -> bool:
    """Whether the stamp can be trusted later. `began` is a time from before the file was read."""
    return found.st_ctime_ns < began - _SETTLED_NANOSECONDS
