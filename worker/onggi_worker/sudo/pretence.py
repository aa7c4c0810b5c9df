"""Runs a command that believes itself to be root, or another user.

fakeroot does that well, but only for programs that load it, and an image may lack it. So a seccomp
filter also answers the calls that need root with success, and carries out none of them.
"""

import contextlib
import ctypes
import os
import pwd
import shutil
import signal
import struct
import subprocess

from onggi_common.sandbox import SYSTEM_PATH
from onggi_common.system.libraries import find_libraries
from onggi_worker.system.spawn import shell_status

# For each machine: the calls that set an owner, ids or capabilities, and those that give an id.
_NUMBERS = {
    "x86_64": (
        (92, 93, 94, 260, 105, 106, 113, 114, 116, 117, 119, 122, 123, 126),
        (102, 104, 107, 108),
    ),
    "aarch64": (
        (54, 55, 143, 144, 145, 146, 147, 149, 151, 152, 159, 91),
        (174, 175, 176, 177),
    ),
}
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ANSWER_ZERO = 0x7FFF0000, 0x00050000
_PR_SET_SECCOMP, _FILTER, _PR_SET_CHILD_SUBREAPER = 22, 2, 36
_FAKED_IDS = ("UID", "EUID", "SUID", "FUID", "GID", "EGID", "SGID", "FGID")

_libc = ctypes.CDLL(None, use_errno=True)


def find_fakeroot() -> tuple[str, str] | None:
    """Gives its daemon and its library."""
    daemon, name = shutil.which("faked-sysv", path=SYSTEM_PATH), "libfakeroot/libfakeroot-sysv.so"
    libraries = find_libraries(name)
    return (daemon, f"/{libraries[0]}") if daemon and libraries else None


def run_as(user: pwd.struct_passwd, command: list[str], variables: dict[str, str]) -> int:
    """Gives the command's exit status."""
    if user.pw_uid == os.getuid():
        return _run(command, variables, ())
    setters, getters = _NUMBERS[os.uname().machine]
    if not (fakeroot := find_fakeroot()):
        return _run(command, variables, setters + (() if user.pw_uid else getters))
    # Each command gets a daemon of its own, which would otherwise remember deleted files' inodes.
    started = subprocess.check_output(
        [fakeroot[0], "--unknown-is-real"], text=True, cwd="/", env={}
    )
    key, daemon = started.strip().split(":")
    ids = {f"FAKEROOT{name}": user.pw_uid if "UID" in name else user.pw_gid for name in _FAKED_IDS}
    faking = {"LD_PRELOAD": fakeroot[1], "FAKEROOTKEY": key, "FAKED_MODE": "unknown-is-real"}
    faking |= {name: str(number) for name, number in ids.items()}
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        return _run(command, variables | faking, setters)
    finally:
        # A server that the command left running still needs the daemon.
        if not _has_children():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(daemon), signal.SIGTERM)


def _run(command: list[str], variables: dict[str, str], answered: tuple[int, ...]) -> int:
    child = subprocess.Popen(
        command, env=variables, close_fds=False, preexec_fn=lambda: _answer_with_zero(answered)
    )
    # The terminal sends the first two to the command itself. We outlive it, to give its status.
    handlers = dict.fromkeys((signal.SIGINT, signal.SIGQUIT), lambda _number, _frame: None)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        handlers[number] = lambda received, _frame: child.send_signal(received)
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    while (ended := os.wait())[0] != child.pid:
        pass  # It was an orphan, whose parent we became.
    child.returncode = os.waitstatus_to_exitcode(ended[1])
    for number, handler in before.items():
        signal.signal(number, handler)
    return shell_status(child.returncode)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _answer_with_zero(calls: tuple[int, ...]) -> None:
    """The sandbox's own filter still applies, and the stricter answer of the two wins."""
    # Each step is an operation, the steps to skip if true, those to skip if false, and an operand.
    steps = [(_LOAD, 0, 0, 0)]
    steps += [(_IF_EQUAL, len(calls) - index, 0, number) for index, number in enumerate(calls)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _ANSWER_ZERO)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if _libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), program):
        raise OSError(ctypes.get_errno(), "seccomp")
