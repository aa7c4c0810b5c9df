"""Starts programs in a sandbox: the user's, on a terminal or not, and our own modules."""

import contextlib
import ctypes
import fcntl
import os
import signal
import sys
import termios
from collections.abc import Iterable
from typing import NoReturn

from onggi_worker.system.environment import user_environment

_CANNOT_RUN, _NOT_FOUND = 126, 127
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
RESETTABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def start_module(
    module: str, *descriptors: int, arguments: Iterable[str] = (), blocked: Iterable[int] = ()
) -> int:
    """Starts one of our modules. It inherits the descriptors, whose numbers follow `arguments`."""
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-I", "-m", module, *arguments, *map(str, descriptors)],
        os.environ,
        # Duplicating a descriptor onto itself clears its close-on-exec flag.
        file_actions=[(os.POSIX_SPAWN_DUP2, each, each) for each in descriptors],
        setsigmask=blocked,
        setpgroup=0,  # conda's Python is built without the `setsid` option.
    )


def start_on_terminal(
    slave: int, cwd: str, command: list[str] | None, variables: dict[str, str]
) -> int:
    """Starts `command`, or a login shell, and returns its pid.

    If the program cannot run, the child prints why on the terminal and exits.
    """
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
        for standard in (0, 1, 2):
            os.dup2(slave, standard)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        offer_to_oom_killer()
        execute(cwd, command, variables)
    finally:
        os._exit(_CANNOT_RUN)


def offer_to_oom_killer() -> None:
    """Raises this process's OOM score, so that it is killed before the keeper and the worker."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "r+b", 0) as score:
        raised = min(int(score.read()) + 500, 1000)
        score.seek(0)
        score.write(b"%d" % raised)


def end_with_parent(number: int) -> None:
    """Have the kernel send this process that signal when its parent ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def shell_status(code: int) -> int:
    """A child's return code as a shell gives it: 128+n after signal n."""
    return code if code >= 0 else 128 - code


def terminal_environment() -> dict[str, str]:
    return user_environment() | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}


def execute(cwd: str, command: list[str] | None, variables: dict[str, str]) -> NoReturn:
    """Replaces this process with a tab's program."""
    for number in RESETTABLE:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    environment = terminal_environment() | variables
    try:
        os.makedirs(cwd, exist_ok=True)
        os.chdir(cwd)
    except OSError as error:
        _say(f"cannot enter {cwd!r}: {error.strerror}")
        # A command could do harm in the wrong directory. A shell still starts, so that the user can
        # clear a full disk.
        if command:
            os._exit(_CANNOT_RUN)
        os.chdir(environment["HOME"])
    program = command[0] if command else environment.get("SHELL", "/bin/sh")
    try:
        os.execvpe(program, command or ["-" + os.path.basename(program)], environment)
    except FileNotFoundError:
        _say(f"cannot run {program!r}: command not found")
        os._exit(_NOT_FOUND)
    except OSError as error:
        _say(f"cannot run {program!r}: {error.strerror}")
        os._exit(_CANNOT_RUN)


def _say(text: str) -> None:
    os.write(2, f"onggi: {text}\n".encode())
