"""Creates files in memory. It calls libc, since conda's Python lacks `os.memfd_create`."""

import ctypes
import os

_MFD_CLOEXEC = 1


def memory_file(name: str) -> int:
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
