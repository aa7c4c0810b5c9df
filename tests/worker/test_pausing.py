"""A snapshot's pause, on real shells: nothing notices it, and nothing is left in it."""

import os
import signal
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Sandbox, children, descendants

# It writes without rest, so every snapshot pauses. It notes each time that it is continued.
WRITER = """
import os, signal, time
signal.signal(signal.SIGCONT, lambda *_: print("continued", flush=True))
print("writing", flush=True)
with open("counter", "wb", 0) as file:
    while True:
        os.pwrite(file.fileno(), b"%d" % time.time_ns(), 0)
"""


@pytest.fixture
def sandbox(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    (sandbox.home / "writer.py").write_text(WRITER)
    yield sandbox
    sandbox.close()


def finish(pack):
    assert pack.result() == {}
    while (item := pack.receive()) != b"":
        if not isinstance(item, bytes):
            raise CallError("failed", str(item))
    assert pack.result()["sha256"]


def stopped(sandbox):
    def names():
        stats = (Path(f"/proc/{pid}/stat").read_text() for pid in descendants(sandbox.keeper))
        return sorted(stat.split()[1].strip("()") for stat in stats if stat.split()[2] == "T")

    while True:
        try:
            return names()
        except (FileNotFoundError, ProcessLookupError):  # One has just gone.
            continue


def test_job_control_and_stopped_jobs_are_undisturbed(sandbox):
    sandbox.create("tab", "PS1='ready> ' exec bash --norc")
    tab = sandbox.attach("tab")
    tab.until("ready>")
    tab.send(b"sh -c 'kill -STOP $$' & sleep 999 & bash --norc\n")
    eventually(lambda: len(descendants(children(sandbox.keeper)[-1])) == 3)
    tab.send(b"clear; python3 writer.py | cat\n")
    tab.until("writing")
    for _ in range(3):
        finish(sandbox.open("pack_home"))
    assert "Stopped" not in tab.until("continued")
    eventually(lambda: stopped(sandbox) == ["sh"])
    tab.send(b"\x03")  # It reaches the writer only if that is still in the foreground.
    tab.until("KeyboardInterrupt")
    tab.send(b"jobs; exit\necho $(jobs -r | wc -l) runs, $(jobs -s | wc -l) waits\n")
    tab.until("1 runs, 1 waits")


@pytest.mark.parametrize("victims", [["packer"], ["worker"], ["worker", "packer"]])
def test_programs_go_on_whoever_dies_during_the_pause(sandbox, victims):
    def find_packer():
        lines = {pid: Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children(worker)}
        return next((pid for pid, line in lines.items() if b"\0pack\0" in line), None)

    # A child that has yet to start its program keeps its parent, and so the pause, waiting.
    os.mkfifo(sandbox.home / "gate")
    opening = "[(os.POSIX_SPAWN_OPEN, 0, 'gate', os.O_RDONLY, 0)]"
    spawn = f"import os; os.posix_spawn('/bin/true', ['true'], os.environ, file_actions={opening})"
    sandbox.create("slow", ["python3", "-c", spawn])
    eventually(lambda: len(descendants(children(sandbox.keeper)[-1])) == 1)
    sandbox.create("idle", ["cat"])
    sandbox.create("tab", ["python3", "writer.py"])
    sandbox.attach("tab").until("writing")
    worker = sandbox.pid_of("onggi_worker")
    sandbox.open("pack_home")
    packer = eventually(find_packer)
    eventually(lambda: "cat" in stopped(sandbox))
    for victim in victims:
        os.kill({"worker": worker, "packer": packer}[victim], signal.SIGKILL)
    os.close(os.open(sandbox.home / "gate", os.O_RDWR))
    eventually(lambda: not stopped(sandbox))
    sandbox.attach("tab").until("continued")
