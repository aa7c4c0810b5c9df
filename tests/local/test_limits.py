"""Memory, CPU weight, processes and scratch space."""

import contextlib
import os
from pathlib import Path

import pytest

from onggi_controller.runtimes.interface import State
from onggi_controller.runtimes.local import supervisor
from onggi_sidekick.supervisor import cgroups
from tests.local.machine import SHAPE, Machine
from tests.worker.keeper_harness import Watcher

LIMITS = {"memory_bytes": 2**30, "cpu_millicores": 2000, "processes": 99}


@pytest.fixture(scope="module")
def machine(network, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("state"), network)
    machine.start("small")
    yield machine
    machine.close()


def cgroup(machine, workspace, controller):
    return Path(machine.launched(workspace)["cgroups"][controller]).parent


def test_a_program_past_the_memory_limit_is_killed_and_the_workspace_lives(machine):
    instance = machine.observe("small").instance
    allocate = "/opt/onggi/bin/python -c 'bytes(1024) * {}'; echo $?"
    for kibibytes, status in (
        (SHAPE.memory_bytes // 4096, "0"),
        (SHAPE.memory_bytes // 1024, "137"),
    ):
        assert machine.sh("small", allocate.format(kibibytes)).split()[-1] == status
    seen = machine.observe("small")
    assert (seen.state, seen.instance) == (State.RUNNING, instance)
    assert machine.sh("small", "echo alive") == "alive\n"


def test_only_a_session_that_ran_out_of_memory_says_so(machine):
    def run(name, script):
        shape = {"cwd": ".", "command": ["sh", "-c", script], "cols": 80, "rows": 24}
        machine.call("small", "worker", "create_session", name=name, **shape)
        watcher = Watcher(machine.folder("small") / "worker.sock")
        with contextlib.closing(watcher):
            watcher.request("attach", name=name, readOnly=True, exclusive=False)
            watcher.result()
            assert watcher.end()["code"] == 137
        status = machine.call("small", "worker", "sessions")["sessions"][-1]
        return status["outOfMemory"], watcher.screen.text().count("out of memory")

    assert run("greedy", "exec tail /dev/zero") == (True, 1)
    assert run("killed", "kill -9 $$") == (False, 0)


def test_the_sidekick_is_outside_the_memory_limit(machine):
    inside = (cgroup(machine, "small", "memory") / "cgroup.procs").read_text().split()
    assert str(machine.pid_of("small", "onggi_worker.keeper")) in inside
    machine.call("small", "sidekick", "log", limit=1)
    assert str(machine.pid_of("small", "onggi_sidekick")) not in inside


def test_cpu_is_a_weight_and_never_a_cap(machine):
    directory = cgroup(machine, "small", "cpu")
    expected = {"cpu.shares": "512", "cpu.cfs_quota_us": "-1", "cpu.weight": "50", "cpu.max": "max"}
    found = {
        name: (directory / name).read_text().split()[0]
        for name in expected
        if (directory / name).exists()
    }
    assert found.keys() & {"cpu.shares", "cpu.weight"}
    assert found.items() <= expected.items()


@pytest.mark.parametrize(("folder", "share"), [("/tmp", 2), ("/dev/shm", 4)])
def test_scratch_space_is_capped(machine, folder, share):
    script = f"cd {folder}; cat /dev/zero > full; stat -c %s full; rm full"
    *complaint, size = machine.sh("small", script).splitlines()
    assert "No space left" in complaint[0]
    assert int(size) <= SHAPE.memory_bytes // share


@pytest.mark.parametrize("with_cgroup", [True, False])
def test_processes_are_limited(machine, monkeypatch, with_cgroup):
    workspace = f"crowd-{with_cgroup}"
    monkeypatch.setattr(supervisor, "PROCESS_LIMIT", 50)
    machine.start(workspace)
    limit = cgroup(machine, workspace, "pids") / "pids.max"
    assert limit.read_text() == "50\n"
    if not with_cgroup:
        limit.write_text("max")
    program = """
import threading
try:
    for _ in range(100):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
except RuntimeError:
    print(threading.active_count())
"""
    assert 20 < int(machine.python(workspace, program)) < 50


@pytest.mark.parametrize("killed", [False, True])
def test_cgroups_are_removed(machine, killed):
    workspace = f"tidy-{killed}"
    machine.start(workspace)
    made = [cgroup(machine, workspace, each) for each in ("memory", "cpu", "pids")]
    if killed:
        os.kill(machine.launched(workspace)["pid"], 9)
        machine.wait_for_change(workspace)
    machine.run(machine.runtime.stop(workspace))
    assert not any(each.exists() for each in made)


def test_our_cgroups_are_found_in_both_versions_and_in_a_container():
    memberships = (
        "4:memory:/docker/abc/job\n2:cpu,cpuacct:/\n1:pids:/elsewhere\n0::/user.slice/a:b\n"
    )
    mounts = (
        "1 0 0:1 /docker/abc /sys/fs/cgroup/memory rw shared:5 - cgroup cgroup rw,memory\n"
        "2 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "3 0 0:3 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n"
        "4 0 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate\n"
        "5 0 0:5 / /mnt/memory rw - tmpfs tmpfs rw,memory\n"
    )
    assert cgroups.own_cgroups(memberships, mounts) == {
        "memory": "/sys/fs/cgroup/memory/job",
        "cpu": "/sys/fs/cgroup/cpu,cpuacct",
        "cpuacct": "/sys/fs/cgroup/cpu,cpuacct",
        "": "/sys/fs/cgroup/unified/user.slice/a:b",
    }


def test_version_2_settings():
    written = [
        pair for each in ("memory", "cpu", "pids") for pair in cgroups.settings(LIMITS, each, 2)
    ]
    expected = {"memory.max": 2**30, "memory.swap.max": 0, "cpu.weight": 200, "pids.max": 99}
    assert dict(written) == expected
    assert cgroups.settings(LIMITS | {"cpu_millicores": 1}, "cpu", 2) == [("cpu.weight", 1)]
