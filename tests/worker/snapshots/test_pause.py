"""A snapshot's pause, on real shells: nothing notices it, and nothing is left in it."""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from onggi_worker.system import proc
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Connection, Sandbox, children, descendants

# It writes without rest, and notes each time that it is continued. `print` would raise if a second
# signal came during it.
WRITER = r"""
import os, signal, time
signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"continued\n"))
os.write(1, b"writing\n")
with open("counter", "wb", 0) as file:
    while True:
        os.pwrite(file.fileno(), b"%d" % time.time_ns(), 0)
"""


@pytest.fixture
def sandbox(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    (sandbox.home / "writer.py").write_text(WRITER)
    (sandbox.home / "large").write_bytes(random.Random(1).randbytes(16 * 2**20))
    yield sandbox
    sandbox.close()


def begin(sandbox):
    """A snapshot that must pause, even if the writer gets no turn between two of its walks."""
    pack = sandbox.open("pack_home")
    assert pack.result() == {}
    assert pack.receive()  # The first walk is now in the large file, and waits for us to read it.
    (sandbox.home / "large").touch()
    return pack


def finish(pack):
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
        finish(begin(sandbox))
    assert "Stopped" not in tab.until("continued")
    eventually(lambda: stopped(sandbox) == ["sh"])
    tab.send(b"\x03")  # It reaches the writer only if that is still in the foreground.
    tab.until("KeyboardInterrupt")
    tab.send(b"jobs; exit\necho $(jobs -r | wc -l) runs, $(jobs -s | wc -l) waits\n")
    tab.until("1 runs, 1 waits")


def test_a_program_that_passes_on_its_childs_stop_goes_on(sandbox):
    sandbox.create("tab", "PS1='ready> ' exec bash --norc")
    tab = sandbox.attach("tab")
    tab.until("ready>")
    tab.send(b"script -qc 'exec python3 writer.py' /dev/null\n")
    tab.until("writing")
    finish(begin(sandbox))
    assert "Stopped" not in tab.until("continued")
    eventually(lambda: not stopped(sandbox))
    tab.send(b"\x03")
    tab.until("KeyboardInterrupt")


def hold_in_pause(sandbox):
    """Gives the worker's pid and the packer's, which we have stopped in the middle of its pause."""
    # A child that has yet to start its program keeps its parent, and so the pause, waiting a while.
    os.mkfifo(sandbox.home / "gate")
    opening = "[(os.POSIX_SPAWN_OPEN, 0, 'gate', os.O_RDONLY, 0)]"
    spawn = f"import os; os.posix_spawn('/bin/true', ['true'], os.environ, file_actions={opening})"
    sandbox.create("slow", ["python3", "-c", spawn])
    eventually(lambda: len(descendants(children(sandbox.keeper)[-1])) == 1)
    sandbox.create("idle", ["cat"])
    sandbox.create("tab", ["python3", "writer.py"])
    sandbox.attach("tab").until("writing")
    stream = begin(sandbox).socket
    stream.settimeout(0.05)
    worker = sandbox.pid_of("onggi_worker")
    lines = {pid: proc.read(pid, "cmdline") for pid in children(worker)}
    [packer] = [pid for pid, line in lines.items() if b"\0pack\0" in line]

    def has_paused():
        with contextlib.suppress(TimeoutError):
            while stream.recv(2**20):
                pass
        return "cat" in stopped(sandbox)

    eventually(has_paused)
    os.kill(packer, signal.SIGSTOP)
    return {"worker": worker, "packer": packer}


def open_gate(sandbox):
    os.close(os.open(sandbox.home / "gate", os.O_RDWR))


@pytest.mark.parametrize("victims", [["packer"], ["worker"], ["worker", "packer"]])
def test_programs_go_on_whoever_dies_during_the_pause(sandbox, victims):
    pids = hold_in_pause(sandbox)
    proc.send([pids[victim] for victim in victims], signal.SIGKILL)
    open_gate(sandbox)
    eventually(lambda: not stopped(sandbox))
    sandbox.attach("tab").until("continued")


@contextlib.contextmanager
def python_held_back(sandbox, folder):
    """Within the block, whatever starts our Python in the sandbox waits for a lease on its file."""
    real = os.path.realpath(sys.executable)
    copy = shutil.copy(real, folder)
    mount = ["nsenter", f"--target={sandbox.keeper}", "--mount", "mount", "-n", "--bind"]
    subprocess.run([*mount, copy, real], check=True)
    with open(copy, "rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end the tests.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield


def test_the_pause_leaves_a_program_that_the_keeper_is_starting(sandbox, tmp_path):
    pids = hold_in_pause(sandbox)
    with python_held_back(sandbox, tmp_path):
        before = set(descendants(sandbox.keeper))
        # The keeper starts the SSH server again, and waits until that has reached its program.
        proc.send(filter(None, [sandbox.pid_of("onggi_worker.ssh")]), signal.SIGKILL)
        Connection(sandbox.ssh_path).close()
        eventually(lambda: set(children(sandbox.keeper)) - before)
        open_gate(sandbox)
        os.kill(pids["packer"], signal.SIGCONT)
        eventually(lambda: not proc.read(pids["packer"], "cmdline"))
    eventually(lambda: not stopped(sandbox))
    sandbox.attach("tab").until("continued")


NEWCOMERS = """
import os, subprocess
from onggi_worker.system import proc
from onggi_worker.snapshots.pause import SandboxPrograms
programs = SandboxPrograms(os.pipe()[1])
with programs.paused():
    print(programs.pause_newcomers())
    subprocess.run(["true"])
    print(programs.pause_newcomers(), programs.pause_newcomers())
    late = subprocess.Popen(["sleep", "999"], start_new_session=True)  # as a tab does
    print(programs.pause_newcomers(), proc.stat_of(late.pid)[1][0].decode())
"""


@pytest.mark.sandbox
def test_a_program_that_starts_during_the_pause_is_noticed_even_if_it_has_ended():
    namespace = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    said = subprocess.check_output([*namespace, sys.executable, "-c", NEWCOMERS], text=True)
    assert said == "False\nTrue False\nTrue T\n"
