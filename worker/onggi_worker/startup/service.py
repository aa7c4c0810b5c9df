"""Keeps one service running, and records whether it is ready.

We adopt orphans, so all that the service starts stays below us. That is how its processes are told
from the user's, and how none survives into the next attempt.
"""

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Iterator

from onggi_common.system.memory_files import memory_file
from onggi_worker.startup import progress
from onggi_worker.startup.console import Console, plain, say, show
from onggi_worker.startup.progress import Progress
from onggi_worker.system import proc
from onggi_worker.system.spawn import adopt_orphans

READY_SECONDS = 120
# After the first, all of its processes are asked to end. After the second, they are killed.
_ASKING_SECONDS, STOPPING_SECONDS = 3, 8
_CHECK_SECONDS = 10
# With no `ready`, it counts as ready once it has lasted this long.
_SETTLING_SECONDS = 0.5
# A service that has lasted this long has recovered, and its next restart is quick again.
_STEADY_SECONDS = 10
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30
_MOST_EXITS = 3  # After this many quick exits in a row it has failed, though it is still restarted.
_SHOWN_CHECK_BYTES = 1000


class _InterruptedError(Exception):
    """We were asked to restart the service, or to stop it."""


class Service:
    def __init__(self, name: str, run: str, ready: str, patience: float = READY_SECONDS) -> None:
        self._name, self._run, self._ready, self._patience = name, run, ready, patience
        self._title = progress.title(name)
        self._console = Console()
        self._signals: set[int] = set()
        self._pid, self._exits = 0, 0
        self._status: int | None = None
        self._due: float | None = None  # By when it must be ready.

    def keep(self) -> int:
        adopt_orphans()
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: self._signals.add(number))
        while not self._signals - {signal.SIGINT}:
            self._signals.discard(signal.SIGINT)
            try:
                self._serve()
                self._back_off()
            except _InterruptedError:
                self._exits, self._due = 0, None
                self._end_processes()
        return 128 + signal.SIGTERM

    def _serve(self) -> None:
        began = time.monotonic()
        self._note_starting()
        show(f"\x1b[1m$ {self._run}\x1b[m\n".encode())
        # Some servers end when their input does, so it is a terminal at which nobody types.
        self._pid, self._status = self._console.start(self._run, stdin=self._console.terminal), None
        if self._becomes_ready():
            self._due = None
            progress.record(Progress(self._name, "done"))
            say(f"{self._name} is ready.")
            while self._lives():
                self._console.relay()
        self._exits = 1 if time.monotonic() - began > _STEADY_SECONDS else self._exits + 1

    def _note_starting(self) -> None:
        if self._due is None:
            self._due = time.monotonic() + self._patience
            progress.record(Progress(self._name, "running", f"Starting {self._title}…"))

    def _becomes_ready(self) -> bool:
        if not self._ready:
            return self._lasts(_SETTLING_SECONDS)
        for pause in _pauses(0.05, 1):
            if not self._lasts(pause):
                break
            passed, said = self._check()
            if passed:
                return self._lives()
            if self._due and time.monotonic() > self._due:
                cause = f"was not ready within {self._patience:g} s"
                self._fail(cause, 1, f"$ {self._ready}\n{said}")
        return False

    def _check(self) -> tuple[bool, str]:
        with open(memory_file("ready"), "rb") as output, open(os.devnull) as nothing:
            pid = self._console.start(self._ready, stdin=nothing.fileno(), output=output.fileno())
            deadline = time.monotonic() + _CHECK_SECONDS
            while (status := self._console.status(pid)) is None:
                if time.monotonic() > deadline or not self._lives():
                    _signal_group(pid, signal.SIGKILL)
                self._console.relay(deadline if time.monotonic() < deadline else None)
            return status == 0, plain(os.pread(output.fileno(), _SHOWN_CHECK_BYTES, 0))

    def _back_off(self) -> None:
        cause = f"exited with status {self._status}"
        if self._status == 0:
            cause += ", but must stay in the foreground"
        self._note_starting()
        if self._exits >= _MOST_EXITS or time.monotonic() > (self._due or 0):
            self._fail(cause, self._status or 1)
        self._end_processes()
        *_, pause = itertools.islice(
            _pauses(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS), self._exits
        )
        say(f"{self._name} {cause}; it starts again in {pause:g} s.")
        until = time.monotonic() + pause
        while time.monotonic() < until:
            self._heed_signals()
            self._console.relay(until)

    def _fail(self, cause: str, status: int, more: str = "") -> None:
        message = f"{self._title} {cause}"
        if progress.recorded(self._name).message != message:
            output = self._console.last_output() + more
            progress.record(Progress(self._name, "failed", message, status, output))
            say(f"{message}.\n{more}".rstrip())

    def _lasts(self, seconds: float) -> bool:
        until = time.monotonic() + seconds
        while self._lives() and time.monotonic() < until:
            self._console.relay(until)
        return self._lives()

    def _lives(self) -> bool:
        self._heed_signals()
        if self._status is None:
            self._status = self._console.status(self._pid)
        return self._status is None

    def _heed_signals(self) -> None:
        if self._signals:
            raise _InterruptedError

    def _end_processes(self) -> None:
        """Asks the service's own group first, since a server knows best how to end its workers."""
        began, asked_all = time.monotonic(), False
        if self._status is None:
            _signal_group(self._pid, signal.SIGTERM)
        while left := proc.descendants([os.getpid()]):
            waited = time.monotonic() - began
            if waited > STOPPING_SECONDS:
                proc.send(left, signal.SIGKILL)
            elif not asked_all and (waited > _ASKING_SECONDS or self._pid not in left):
                asked_all = True
                proc.send(left, signal.SIGTERM, signal.SIGCONT)
            until = time.monotonic() + 0.02
            while time.monotonic() < until:
                self._console.relay(until)


def _pauses(seconds: float, longest: float) -> Iterator[float]:
    while True:
        yield seconds
        seconds = min(seconds * 2, longest)


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, number)
