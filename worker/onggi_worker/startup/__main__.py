"""The program of a tab: `step NAME`, `service NAME`, or `hold TAB GUEST COMMAND…`."""

import os
import signal
import sys

from onggi_worker.git import authors
from onggi_worker.startup import held, plan, progress, steps
from onggi_worker.startup.console import show
from onggi_worker.startup.service import Service
from onggi_worker.startup.waiting import wait_for
from onggi_worker.system.spawn import execute

_HOLDING = b"\x1b[2monggi: this starts once the workspace is set up. Enter starts it now.\x1b[m\n"


def main(kind: str, name: str, guest: str = "", *command: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if kind == "hold":
        show(_HOLDING)
        wait_for(progress.of_all, for_user=True)
        held.forget(name)
        execute(os.getcwd(), list(command), authors.variables(guest or None))
    if kind == "step" and (last := progress.recorded(name)).state == "failed":
        return steps.repeat_failure(last)
    planned = plan.load()
    wait_for(lambda: progress.overall(planned.before(name)), for_user=False)
    if kind == "step":
        return steps.run(name, planned.steps[name])
    service = planned.services[name]
    return Service(name, service["run"], service.get("ready", "")).keep()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
