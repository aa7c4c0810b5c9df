"""The whole state directory loses power, with the store, the bundle and the volumes in it."""

import contextlib
import json
import os
import select

import pytest

from tests.local.test_full_disk import shell
from tests.support import pidfds
from tests.support.disks import LoopDisk
from tests.support.laptop import Laptop
from tests.support.repositories import commit, write_files
from tests.support.trees import make_large_repository

WHOLE = """git fsck --no-dangling --no-progress; git status --short --branch; git for-each-ref
    find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs cksum"""


class Machine(Laptop):
    def __init__(self, home, network):
        super().__init__(home, network, {"ONGGI_DISK_RESERVE": "0"})
        self.disk = LoopDisk(network, self.state)

    def lose_power(self):
        script = f"cd {self.state}; for f in controller.json workspaces/*/launched.json; do "
        records = shell(self, script + "cat $f; echo; done").splitlines()
        processes = [pidfds.open_process(json.loads(record)["pid"]) for record in records]
        self.disk.cut()
        for process in processes:
            pidfds.kill(process)
            select.select([process], [], [])
            os.close(process)
        self.disk.restart()


@pytest.fixture
def machine(network, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("laptop"), network)
    with contextlib.closing(machine.disk), contextlib.closing(machine):
        yield machine


def test_a_power_cut_just_after_each_kind_of_transfer_leaves_the_workspace_whole(machine):
    project = make_large_repository(machine.home / "project", 400)

    def cut_and_compare():
        machine.lose_power()
        assert machine.sh(workspace, WHOLE) == shell(machine, f"cd {project}; {WHOLE}")
        pulled = machine.run("pull", cwd=project)
        assert "up to date" in pulled.stdout + pulled.stderr

    workspace = machine.teleport(project, "--allow-dirty")["workspace"]
    cut_and_compare()

    commit(project, {"later/new.py": "new\n"}, "Later")
    shell(machine, f"cd {project}; git checkout -qb side; git tag v2; echo more >untracked")
    machine.teleport(project, "--allow-dirty", "--workspace", workspace)
    cut_and_compare()

    write_files(project, {"data/small": "small\n", "notes.txt": "synced\n"})
    (project / "data/large").write_bytes(b"0123456789" * 2_000_000)
    machine.run("sync", "up", "--source", "./", "--target", "project", cwd=project)
    cut_and_compare()
