"""The system calls that `os` lacks."""

import ctypes
import os

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
_MS_NOSUID, _MS_NODEV, _MS_BIND, _MS_REC = 0x2, 0x4, 0x1000, 0x4000
_PR_SET_DUMPABLE = 4

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result:
        raise OSError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "make a user namespace and a network namespace")


def make_dumpable() -> None:
    """Makes /proc/self ours again. After a change of uid, it belongs to root."""
    _check(_libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(1)), "own /proc/self")


def mount_tmpfs(target: str, options: str) -> None:
    flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV)
    result = _libc.mount(b"tmpfs", target.encode(), b"tmpfs", flags, options.encode())
    _check(result, f"mount a tmpfs on {target}")


def bind(source: int, target: str) -> None:
    flags = ctypes.c_ulong(_MS_BIND | _MS_REC)
    result = _libc.mount(b"/proc/self/fd/%d" % source, target.encode(), None, flags, None)
    _check(result, f"mount {target}")
