"""A run's own process, which outlives the worker: `python -m onggi_worker.runs ID LOCK_FD`."""

import os
import signal
import sys

from onggi_worker.runs.folder import Folder
from onggi_worker.runs.launcher import CANCEL, INTERRUPTIONS
from onggi_worker.runs.loop import Runner
from onggi_worker.system.spawn import adopt_orphans


def main() -> None:
    id, lock = sys.argv[1:]
    os.set_inheritable(int(lock), False)
    adopt_orphans()
    runner = Runner(Folder.of(id))

    def interrupt(number: int, _frame: object) -> None:
        stopped = "failed", "the run was interrupted, as when its workspace stops; resume it"
        runner.interruption = runner.interruption or (
            ("cancelled", None) if number == CANCEL else stopped
        )

    for number in INTERRUPTIONS:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    runner.run()


if __name__ == "__main__":
    main()
