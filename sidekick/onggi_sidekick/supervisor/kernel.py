"""The system calls that `os` lacks."""

import ctypes
import os
import signal

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
_MS_NOSUID, _MS_NODEV, _MS_BIND, _MS_REC = 0x2, 0x4, 0x1000, 0x4000
_PR_SET_DUMPABLE = 4
# These calls have the same numbers on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH = -100, 0x1000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_IDMAP = 0x1, 0x4, 0x100000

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


def mount_overlay(target: str, options: str) -> None:
    flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV)
    result = _libc.mount(b"overlay", target.encode(), b"overlay", flags, options.encode())
    _check(result, "mount its system")


def bind_as_owned_by(source: str, target: str, uid: int) -> None:
    """Mounts the folder so that its owner's files appear as those of `uid`. This needs root."""
    found = os.stat(source)
    namespace = _user_namespace(f"{found.st_uid} {uid} 1", f"{found.st_gid} {uid} 1")
    tree = _libc.syscall(_OPEN_TREE, _AT_FDCWD, source.encode(), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    _check(tree < 0, f"open {source}")
    change = (ctypes.c_uint64 * 4)(_MOUNT_ATTR_IDMAP, 0, 0, namespace)
    size = ctypes.c_size_t(ctypes.sizeof(change))
    _check(_libc.syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, size), "map an owner")
    moved = _libc.syscall(
        _MOVE_MOUNT, tree, b"", _AT_FDCWD, target.encode(), _MOVE_MOUNT_F_EMPTY_PATH
    )
    _check(moved, f"mount {target}")


def _user_namespace(uid_map: str, gid_map: str) -> int:
    """Only a process can make one, so a child does, and stops until we have opened it."""
    if not (child := os.fork()):
        _libc.unshare(CLONE_NEWUSER)
        os.kill(os.getpid(), signal.SIGSTOP)
        os._exit(0)
    try:
        os.waitpid(child, os.WUNTRACED)
        for name, line in (("uid_map", uid_map), ("gid_map", gid_map)):
            with open(f"/proc/{child}/{name}", "wb", buffering=0) as file:
                file.write(line.encode())
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def bind(source: int, target: str) -> None:
    flags = ctypes.c_ulong(_MS_BIND | _MS_REC)
    result = _libc.mount(b"/proc/self/fd/%d" % source, target.encode(), None, flags, None)
    _check(result, f"mount {target}")
