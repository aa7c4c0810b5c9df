"""Starts and reaps child processes, without importing `subprocess` or an event loop."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator

_LONGEST_PAUSE_SECONDS = 5.0


def fork(become: Callable[[], object], *, keep: Iterable[int], output: int) -> int:
    """Forks a child that runs `become`, which normally ends in an exec. Returns the pid.

    `output` becomes the child's stdout and stderr, and the descriptors in `keep` survive the exec.
    """
    if pid := os.fork():
        return pid
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for descriptor in keep:
            os.set_inheritable(descriptor, True)
        become()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def drop_root(uid: int | None) -> None:
    if uid is not None:
        os.setgroups([])
        os.setresgid(uid, uid, uid)
        os.setresuid(uid, uid, uid)


def signal_pipe() -> int:
    """Returns a descriptor from which the number of each SIGCHLD and SIGTERM can be read."""
    # Otherwise the user's programs would inherit what the starting shell ignored or blocked.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def reap() -> Iterator[tuple[int, int]]:
    """Yields the pid and exit code of each child that ended. A signal gives a negative code."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


class RestartingChild:
    """A child that is restarted at once, and with a growing delay if it keeps exiting."""

    def __init__(self, start: Callable[[], int]) -> None:
        self.pid: int | None = None
        self._start = start
        self._due = 0.0
        self._pause = 0.0

    def start_if_due(self) -> float | None:
        """Starts the child if it is due. Returns the seconds to wait, or None while it runs."""
        if self.pid is not None:
            return None
        now = time.monotonic()
        if now < self._due:
            return self._due - now
        healthy = now - self._due > _LONGEST_PAUSE_SECONDS
        self._pause = 0.1 if healthy else min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        self._due = now + self._pause
        try:
            self.pid = self._start()
        except OSError:  # We are out of processes or memory, perhaps only briefly.
            return self._pause
        return None
