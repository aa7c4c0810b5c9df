"""Keeps a virtual machine's free memory from going back to its host during a row.

Linux returns free blocks of 2 MiB every two seconds, and whoever next fills the page cache pays
to fetch them again. That can double a copy's time, and which contender pays depends on its rhythm:
plain rsync does, if it only waits 0.2 s before it starts. Smaller blocks are never returned.
"""

import contextlib
import mmap

_BLOCK_BYTES = 2**20


@contextlib.contextmanager
def kept_at_hand(mebibytes):
    """Touches that much memory, then frees all of it but one page in each MiB."""
    with mmap.mmap(-1, mebibytes * _BLOCK_BYTES, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(0, len(memory), mmap.PAGESIZE):
            memory[page] = 1
        for block in range(0, len(memory), _BLOCK_BYTES):
            memory.madvise(mmap.MADV_DONTNEED, block + mmap.PAGESIZE, _BLOCK_BYTES - mmap.PAGESIZE)
        yield
