"""The local runtime's verbs, and what becomes of a workspace when parts of it die."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from onggi_controller.runtimes.interface import RuntimeFailedError, State
from onggi_controller.runtimes.local import LocalRuntime, host, view
from onggi_sidekick.supervisor.supervising import LOG_BYTES
from tests.faults.sites import Disk
from tests.local.machine import ORDINARY_UID, SHAPE, Machine, alive, as_ordinary_user
from tests.support.waiting import eventually

SUPERVISOR = "onggi_sidekick.supervisor.supervising"


@pytest.fixture(scope="module")
def machine(network, tmp_path_factory):
    # Longer than a socket's address can be, with characters that shells and loaders mind.
    state = tmp_path_factory.mktemp("state") / f"a b:$c'é{'d' * 120}"
    state.mkdir(mode=0o700)
    machine = Machine(state, network)
    yield machine
    machine.close()


def test_files_outlast_a_stop_and_not_a_destroy(machine):
    assert machine.observe("life").state is State.GONE
    machine.start("life")
    first = machine.observe("life")
    assert first.state is State.RUNNING
    machine.sh("life", "echo kept > ~/file; echo lost > /tmp/file; chmod 0 ~")
    processes = machine.processes("life")

    for _ in range(2):
        machine.run(machine.runtime.stop("life"))
    stopped = machine.observe("life")
    assert (stopped.state, stopped.reason) == (State.STOPPED, "")
    assert not any(map(alive, processes))
    with pytest.raises(ConnectionRefusedError):
        machine.call("life", "worker", "sessions")

    machine.start("life")
    assert machine.observe("life").instance != first.instance
    assert machine.sh("life", "cat ~/file; ls /tmp/file 2>/dev/null; true") == "kept\n"

    for _ in range(2):
        machine.run(machine.runtime.destroy("life"))
    assert machine.observe("life").state is State.GONE
    assert not list((machine.state / "trash").iterdir())
    with pytest.raises(RuntimeFailedError, match="files are gone"):
        machine.run(machine.runtime.start("life", SHAPE))


def test_a_stop_lets_programs_save_their_work(machine):
    machine.start("save")
    script = "trap 'echo saved > work; exit' HUP TERM; touch ready; while sleep 0.05; do :; done"
    session = {"name": "s", "cwd": "/home/sandbox", "cols": 80, "rows": 24}
    machine.call("save", "worker", "create_session", command=["bash", "-c", script], **session)
    eventually((machine.folder("save") / "home/ready").exists)
    machine.run(machine.runtime.stop("save"))
    assert (machine.folder("save") / "home/work").read_text() == "saved\n"


def test_a_stop_ends_even_a_frozen_supervisor(machine, monkeypatch):
    machine.start("frozen")
    processes = machine.processes("frozen")
    os.kill(machine.pid_of("frozen", SUPERVISOR), signal.SIGSTOP)
    monkeypatch.setattr("onggi_controller.runtimes.local.runtime._STOP_SECONDS", 2)
    machine.run(machine.runtime.stop("frozen"))
    eventually(lambda: not any(map(alive, processes)))


def test_starts_at_once_give_one_sandbox(machine):
    other = LocalRuntime(machine.state, 0)

    async def race():
        await machine.runtime.create_volume("once", SHAPE)
        await asyncio.gather(*(each.start("once", SHAPE) for each in [machine.runtime, other] * 2))
        await other.close()

    machine.run(race())
    machine.call("once", "worker", "sessions")
    working_there = []
    for process in Path("/proc").glob("[0-9]*"):
        if os.path.exists(process / "cwd") and (process / "cwd").samefile(machine.folder("once")):
            working_there.append(int(process.name))
    assert working_there
    assert set(working_there) <= set(machine.processes("once"))


def test_a_workspace_outlives_its_controller_and_is_adopted(machine, network):
    machine.start_from_killed_controller("orphan")
    changes = []
    successor = LocalRuntime(machine.state, 0)
    machine.run(successor.open(changes.append))
    changes.remove("orphan")  # reported once as found, and again when it ends
    assert machine.sh("orphan", "echo here") == "here\n"
    machine.run(machine.runtime.stop("orphan"))
    eventually(lambda: machine.run(asyncio.sleep(0)) or "orphan" in changes)
    machine.run(successor.close())


@pytest.mark.parametrize("victim", ["launcher", SUPERVISOR, "onggi_worker.keeper"])
def test_everything_ends_with_the_supervisor_or_the_sandbox(machine, victim):
    workspace = victim.split(".")[-1]
    machine.start(workspace)
    machine.sh(workspace, "setsid sleep 1000 >/dev/null 2>&1 &")
    processes = machine.processes(workspace)
    launcher = machine.launched(workspace)["pid"]
    os.kill(launcher if victim == "launcher" else machine.pid_of(workspace, victim), 9)
    machine.wait_for_change(workspace)
    seen = machine.observe(workspace)
    assert (seen.state, seen.rebooted) == (State.STOPPED, False)
    assert seen.reason
    eventually(lambda: not any(map(alive, processes)))


def test_a_reboot_is_told_from_a_crash(machine, monkeypatch):
    machine.start("reboot")
    os.kill(machine.pid_of("reboot", SUPERVISOR), signal.SIGKILL)
    machine.wait_for_change("reboot")
    monkeypatch.setattr(host, "boot_id", lambda: "another")
    assert machine.observe("reboot").rebooted


def test_the_sidekick_comes_back_however_often_it_is_killed(machine):
    machine.start("phoenix")
    instance = machine.observe("phoenix").instance
    for _ in range(4):
        assert machine.call("phoenix", "sidekick", "log", limit=1) == {"entries": []}
        sidekick = machine.pid_of("phoenix", "onggi_sidekick")
        os.kill(sidekick, signal.SIGKILL)
        eventually(lambda pid=sidekick: not os.path.exists(f"/proc/{pid}"))
    machine.call("phoenix", "worker", "probe", address="198.18.0.1", port=1, nonce="n")
    assert machine.call("phoenix", "sidekick", "proof", nonce="n") == {"seen": True}
    assert machine.observe("phoenix").instance == instance


def test_a_failed_start_gives_its_cause(machine, monkeypatch):
    options, bad = view.bwrap_options, ["--bind", "/absent", "/tmp"]
    monkeypatch.setattr(view, "bwrap_options", lambda *given: options(*given) + bad)
    machine.run(machine.runtime.create_volume("broken", SHAPE))
    machine.run(machine.runtime.start("broken", SHAPE))
    machine.wait_for_change("broken")
    assert "/absent: No such file" in machine.observe("broken").reason


def test_the_log_is_bounded(machine):
    machine.start("noisy")
    keeper = machine.pid_of("noisy", "onggi_worker.keeper")
    Path(f"/proc/{keeper}/fd/2").write_bytes(b"noise\n" * 2**20 + b"last\n")
    log = machine.folder("noisy") / "log"
    eventually(lambda: log.read_bytes().endswith(b"last\n"))
    assert log.stat().st_size <= LOG_BYTES


def test_a_newer_format_is_not_started(machine):
    machine.run(machine.runtime.create_volume("newer", SHAPE))
    machine.runtime.folder("newer").write("workspace", {"format": 2})
    with pytest.raises(RuntimeFailedError, match="newer Onggi"):
        machine.run(machine.runtime.start("newer", SHAPE))


def test_a_stop_removes_half_of_a_volume_but_never_a_file(network, tmp_path):
    with contextlib.closing(Disk(network._holder.pid, tmp_path / "state")) as disk:
        (workspaces := disk.path / "workspaces").mkdir()
        runtime = LocalRuntime(disk.path, 0)
        with disk.full():
            with pytest.raises(RuntimeFailedError, match="No space left"):
                asyncio.run(runtime.create_volume("late", SHAPE))
            asyncio.run(runtime.stop("late"))
        assert list(workspaces.iterdir()) == []

        asyncio.run(runtime.create_volume("late", SHAPE))
        asyncio.run(runtime.stop("late"))
        assert asyncio.run(runtime.observe("late")).state is State.STOPPED
        (work := workspaces / "late/home/work").touch()
        runtime.folder("late").forget("workspace")
        asyncio.run(runtime.stop("late"))
        assert work.exists()


def test_a_destroy_that_was_cut_short_is_finished(machine):
    leftover = machine.state / "trash/half.0000/home"
    leftover.mkdir(parents=True)
    successor = LocalRuntime(machine.state, 0)
    machine.run(successor.open(lambda _: None))
    eventually(lambda: machine.run(asyncio.sleep(0)) or not leftover.parent.exists())
    machine.run(successor.close())


def test_an_ordinary_user_can_destroy_any_tree_and_no_link_is_followed(network, tmp_path):
    machine = Machine(tmp_path, network)
    outside = tmp_path / "outside"
    outside.mkdir(mode=0o500)
    (outside / "file").write_text("kept")
    for path in (outside, outside / "file", tmp_path / "workspaces", tmp_path / "trash"):
        os.chown(path, ORDINARY_UID, ORDINARY_UID)
    user = as_ordinary_user(tmp_path)
    machine.start_from_killed_controller("maze", user)
    maze = f"""
import os
os.symlink({str(outside)!r}, "link")
for _ in range(3000):
    os.mkdir("deep"); os.chdir("deep")
os.symlink({str(outside)!r}, "link")
for _ in range(3000):
    os.chdir(".."); os.chmod("deep", 0)
"""
    machine.python("maze", maze)
    destroy = (
        "import asyncio, pathlib, sys; from onggi_controller.runtimes.local import LocalRuntime;"
        "asyncio.run(LocalRuntime(pathlib.Path(sys.argv[1]), 0).destroy('maze'))"
    )
    subprocess.run([*user, sys.executable, "-c", destroy, tmp_path], check=True)
    assert not [*(tmp_path / "workspaces").iterdir(), *(tmp_path / "trash").iterdir()]
    assert (outside / "file").read_text() == "kept"
    assert outside.stat().st_mode & 0o777 == 0o500
    machine.close()


def test_refusals_name_the_next_step(tmp_path, monkeypatch):
    assert "ONGGI_DISK_RESERVE" in asyncio.run(LocalRuntime(tmp_path, 2**62).refusal())
    monkeypatch.setattr(host, "SYSTEM_PATH", str(tmp_path))
    assert "apt install bubblewrap" in asyncio.run(LocalRuntime(tmp_path, 0).refusal())


@pytest.mark.parametrize("workspace", ["", ".", "..", "../other", "a/b", "*"])
def test_an_id_is_never_a_path(tmp_path, workspace):
    with pytest.raises(RuntimeFailedError, match="not a workspace's id"):
        asyncio.run(LocalRuntime(tmp_path, 0).destroy(workspace))
