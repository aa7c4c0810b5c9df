"""The worker's side of a runner: starting it, telling it to stop, and noticing that it died."""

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
    """The runner inherits the lock, so there is no moment at which it seems dead."""
    try:
        # The signals wait until it has its handlers.
        pid = start_module(_MODULE, lock, arguments=[folder.id], blocked=INTERRUPTIONS)
    except OSError as error:
        reason = f"cannot start a process ({error.strerror}); end some in this workspace"
        folder.end(folder.state(), "failed", reason)
    else:
        threading.Thread(target=os.waitpid, args=(pid, 0), daemon=True).start()


def signal_runner(folder: Folder, *numbers: int) -> None:
    """It leads its group. A git that it is starting has its command line too, and must live."""
    for pid in proc.having("cmdline", _MODULE, folder.id):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == pid:
                proc.send([pid], *numbers)


def true_state(folder: Folder) -> State:
    """Running exactly while the runner lives, so that a run which has ended can be resumed."""
    with folder.locked() as lock:
        state = folder.state()
        if lock is None:
            return replace(state, status="running", reason=None, finished_at=None)
        if state.status == "running":
            from onggi_worker.runs.originals import Originals  # Slow, and not needed to boot.

            processes.kill_marked(folder.id)
            with contextlib.suppress(OSError):
                Originals(folder.path).leave()
            reason = "the run's process was killed, or its workspace restarted; resume it"
            folder.end(state, "failed", reason)
        fcntl.flock(lock, fcntl.LOCK_UN)  # A child that another thread is forking shares it.
        return state
