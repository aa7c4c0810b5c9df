"""The worker's control of a runner process: starting it, signalling it and noticing its death."""

import contextlib
import fcntl
import os
import signal
import threading
from dataclasses import replace

from onggi_worker.runs import processes
from onggi_worker.runs.folder import Folder, State
from onggi_worker.system import proc
from onggi_worker.system.spawn import start_module

CANCEL = signal.SIGUSR1
INTERRUPTIONS = (CANCEL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_MODULE = "onggi_worker.runs"


def launch(folder: Folder, lock: int) -> None:
    """Starts the runner. It inherits the lock, so there is no moment at which it seems dead."""
    try:
        # These signals stay blocked until the runner has set its handlers.
        pid = start_module(_MODULE, lock, arguments=[folder.id], blocked=INTERRUPTIONS)
    except OSError as error:
        reason = f"cannot start a process ({error.strerror}); end some in this workspace"
        folder.end(folder.state(), "failed", reason)
    else:
        threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()


def signal_runner(folder: Folder, *numbers: int) -> None:
    """Signals the runner, which leads its process group.

    A child that it has just forked to run git has the same command line, and must not be signalled.
    """
    for pid in proc.having("cmdline", _MODULE, folder.id):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == pid:
                proc.send([pid], *numbers)


def current_state(folder: Folder) -> State:
    """Returns the state, which is "running" exactly while the runner lives.

    If the runner has died, this cleans up and records the failure, so that the run can be resumed.
    """
    with folder.locked() as lock:
        state = folder.state()
        if lock is None:
            return replace(state, status="running", reason=None, finished_at=None)
        if state.status == "running":
            # It is slow to import, and not needed at boot.
            from onggi_worker.runs.originals import Originals

            processes.kill_marked(folder.id)
            with contextlib.suppress(OSError):
                Originals(folder.path).leave()
            reason = "the run's process was killed, or its workspace restarted; resume it"
            folder.end(state, "failed", reason)
        # Closing is not enough: a child that another thread forks shares the lock.
        fcntl.flock(lock, fcntl.LOCK_UN)
        return state
