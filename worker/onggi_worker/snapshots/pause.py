"""Pauses the sandbox's programs with SIGSTOP, in an order that hides the pause from them.

A shell that saw its job stop would take the terminal back. So a parent is stopped before its
children, and resumed after them. A process that is already stopped is left alone. We never resume
anything ourselves: the keeper reads each pid from a pipe, and resumes them all when the pipe
closes. That also happens if we are killed.
"""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from onggi_worker import keeper_link
from onggi_worker.activity.processes import KEEPER, Process, every_process
from onggi_worker.snapshots.entries import ArchiveError
from onggi_worker.system import proc

LONGEST_SECONDS = 60
# A process that waits for the disk stops late, but runs none of its own code meanwhile.
_STOPPING_SECONDS = 5
_CARRYING_THE_SNAPSHOT = ("onggi_worker", "onggi_worker.snapshots")


class Programs:
    """The programs that a pack may pause. This base class has none, for use outside a sandbox."""

    def mapped_files(self) -> set[int]:
        return set()

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def pause_newcomers(self) -> bool:
        return False


NO_PROGRAMS = Programs()


class SandboxPrograms(Programs):
    def __init__(self, to_keeper: int) -> None:
        self._to_keeper = to_keeper
        self._done = {KEEPER}
        self._latest_pid = ""

    def mapped_files(self) -> set[int]:
        """The inodes that are mapped shared and writable."""
        lines = (line for pid in proc.pids() for line in proc.read(pid, "maps").splitlines())
        shared = (line.split() for line in lines if b"s " in line)
        return {int(each[4]) for each in shared if each[1][1::2] == b"ws"}

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the programs for the length of the block. It can be used only once."""
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(LONGEST_SECONDS)
        try:
            self._stop_all()
            yield
        finally:
            os.close(self._to_keeper)
            signal.alarm(0)

    def pause_newcomers(self) -> bool:
        """Pauses programs that started since the pause, as in a new tab. Returns True if any."""
        before = self._latest_pid, len(self._done)
        self._stop_all()
        return (self._latest_pid, len(self._done)) != before

    def _stop_all(self) -> None:
        while True:
            # The latest pid also reveals a program that has already exited. Some kernels lack this
            # file.
            with contextlib.suppress(FileNotFoundError):
                self._latest_pid = Path("/proc/sys/kernel/ns_last_pid").read_text()
            if not (turn := _next_to_stop(self._done)):
                return
            for pid in turn:
                os.write(self._to_keeper, keeper_link.PID.pack(pid))
            proc.send(turn, signal.SIGSTOP)
            self._done.update(turn)
            deadline = time.monotonic() + _STOPPING_SECONDS
            while (turn := list(filter(_runs, turn))) and time.monotonic() < deadline:
                time.sleep(0.0005)


def _next_to_stop(done: set[int]) -> list[int]:
    processes = every_process()
    running = {
        pid: each
        for pid, each in processes.items()
        if pid not in done and not _must_go_on(each, processes[KEEPER]) and _runs(pid)
    }
    eldest = [each for each in running.values() if each.parent not in running]
    # Stop orphans last. If one were stopped when its job's leader exits, it would get SIGHUP.
    return [each.pid for each in [each for each in eldest if not _is_orphan(each)] or eldest]


def _must_go_on(process: Process, keeper: Process) -> bool:
    """Whether the process carries the snapshot or is being started, and so must not be paused.

    The keeper waits for a child that it is starting, and so could never resume anything. Such a
    child has the keeper's command line, then briefly none, and then its own. So we read its module
    last, when that no longer changes.
    """
    is_ours = (process.parent, process.session) == (KEEPER, keeper.session)
    if is_ours and proc.read(process.pid, "cmdline") in (proc.read(KEEPER, "cmdline"), b""):
        return True
    return process.module() in _CARRYING_THE_SNAPSHOT


def _is_orphan(process: Process) -> bool:
    return process.parent == KEEPER and process.session != process.pid


def _runs(pid: int) -> bool:
    states = (proc.stat_of(thread)[1][:1] for thread in proc.threads_of(pid))
    return any(state and state[0] not in b"TtZX" for state in states)


def _give_up(*_: object) -> NoReturn:
    raise ArchiveError(
        f"its files change too fast to copy within a pause of {LONGEST_SECONDS} s; "
        "stop what writes them, or hibernate the workspace, and try again"
    )
