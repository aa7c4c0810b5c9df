"""The program of a tab: `step NAME`, `service NAME`, or `hold TAB GUEST COMMAND…`."""

import os
import signal
import sys

from onggi_worker.startup import held, plan, progress, steps
from onggi_worker.startup.service import Service
from onggi_worker.startup.waiting import wait_for_parts, wait_in_view
from onggi_worker.system.spawn import execute


def main(kind: str, name: str, guest: str = "", *command: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if kind == "hold":
        from onggi_worker.git import authors  # A service's supervisor stays smaller without it.

        wait_in_view()
        held.forget(name)
        execute(os.getcwd(), list(command), authors.variables(guest or None))
    if kind == "step" and (last := progress.recorded(name)).state == "failed":
        return steps.repeat_failure(last)
    planned = plan.load()
    wait_for_parts(planned.before(name))
    if kind == "step":
        return steps.run(name, planned.steps[name])
    service = planned.services[name]
    return Service(name, service["run"], service.get("ready", "")).keep()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
