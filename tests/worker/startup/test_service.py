"""A service's supervisor, run by itself so that its patience can be short."""

import json
import os
import subprocess
import sys

from tests.support.waiting import eventually

SUPERVISOR = """
import pathlib, sys
from onggi_worker.startup import plan, service
plan.in_memory = pathlib.Path.home
service.Service("db", *sys.argv[1:], patience=0).keep()
"""


def test_one_that_is_not_ready_in_time_fails_with_its_output_and_can_recover(tmp_path):
    run = "trap 'touch closed; exit' TERM; echo recovering; touch up; sleep 600 & wait"
    ready = "until test -e up; do sleep 0.01; done; cat open"

    def recorded(state):
        path = tmp_path / "db.progress"
        found = json.loads(path.read_text()) if path.exists() else {}
        return found if found.get("state") == state else None

    with subprocess.Popen(
        [sys.executable, "-c", SUPERVISOR, run, ready],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    ) as supervisor:
        try:
            failure = eventually(lambda: recorded("failed"))
            (tmp_path / "open").touch()
            eventually(lambda: recorded("done"))
        finally:
            supervisor.terminate()
    assert failure["message"] == "the service db was not ready within 0 s"
    assert failure["output"] == f"recovering\n$ {ready}\ncat: open: No such file or directory\n"
    assert (tmp_path / "closed").exists()
