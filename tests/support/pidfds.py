"""Process descriptors by system call, since conda's Python has no `os.pidfd_open`."""

import ctypes
import os
import signal

_SEND_SIGNAL, _OPEN = 424, 434  # The numbers are the same on x86-64 and aarch64.
_libc = ctypes.CDLL(None, use_errno=True)


def _call(*arguments):
    if (result := _libc.syscall(*map(ctypes.c_long, arguments))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_process(pid):
    return _call(_OPEN, pid, 0)


def kill(descriptor):
    _call(_SEND_SIGNAL, descriptor, signal.SIGKILL, 0, 0)
