"""Who is charged for the reserve. tests/local/test_full_disk.py has real workspaces."""

import os
import subprocess
import sys
import time

import pytest

from onggi_sidekick.supervisor.disk_guard import Account, _DuMeter

RESERVE = 6400


def stopped_at(looks):
    """The free space at which a sandbox is stopped, given pairs of that and its own use."""
    account = Account(RESERVE)
    return next((free for free, used in looks if account.overdrawn(free, used)), None)


def test_a_writer_is_stopped_with_most_of_the_reserve_left():
    assert stopped_at((free, 10**5 - free) for free in range(10**5, 0, -100)) == 5100


def test_each_of_many_writers_is_stopped_before_the_reserve_is_gone():
    assert stopped_at((free, (RESERVE - free) // 20) for free in range(RESERVE, 0, -100)) >= 1000


def test_a_neighbour_is_not_charged_for_earlier_work_or_a_trickle():
    falling = [(free, 10**6 + step) for step, free in enumerate(range(RESERVE, -1, -100))]
    assert stopped_at([(10**7, 0), (10**6, 10**6), *falling]) is None


def test_writing_over_files_or_removing_them_again_is_free():
    assert stopped_at((500, used) for used in range(0, 10**5, 1000)) is None
    assert stopped_at((5000 - step % 2 * 1000, step * 1000) for step in range(100)) is None


def test_a_workspace_that_wakes_inside_the_reserve_starts_afresh():
    assert stopped_at([(90, 10**6), (0, 10**6 + 90)]) is None


class SlowWalks(_DuMeter):
    """Each seems to have taken an hour."""

    size = count = 0

    def _begin(self):
        self.count += 1
        self._began = time.monotonic() - 3600
        self._report, writing = os.pipe()
        os.write(writing, b"%d\thome\n" % self.size)
        os.close(writing)


def test_a_slow_walk_spares_an_idle_home_most_walks_but_hides_no_writer():
    idle, writer = (SlowWalks("home", "", RESERVE, RESERVE) for _ in range(2))
    falling = range(RESERVE, 0, -10)
    assert not any(map(idle.overdrawn, falling))
    assert idle.count < 30

    for free in falling:
        writer.size = max(0, 6000 - free)  # It begins after a walk that found no growth.
        if writer.overdrawn(free):
            break
    assert free > RESERVE / 2


_WATCH = """
import subprocess, sys, time
from onggi_sidekick.supervisor.disk_guard import DiskGuard
start, step = sys.argv[1:]
subprocess.run(f"mkdir disk && {start}", shell=True, check=True)
guard = DiskGuard("disk/home", 2**24)
while not guard.tripped:
    subprocess.run(step, shell=True, check=True)
    time.sleep(guard.check_if_due())
print(*guard.free())
"""


def left_when_tripped(folder, start, step):
    """Bytes and inodes. `step` is repeated, and fails the test by filling the disk."""
    apart = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
    command = [*apart, sys.executable, "-c", _WATCH, start, step]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()[-2:]))


@pytest.mark.sandbox
def test_using_up_inodes_counts_too(tmp_path):
    start = "mount -t tmpfs -o nr_inodes=20000 small disk && mkdir disk/home && cd disk/home"
    step = "seq 20 | xargs -I. mktemp -p disk/home"
    _, inodes = left_when_tripped(tmp_path, f"{start} && seq 18990 | xargs touch", step)
    assert 0 < inodes < 1000


@pytest.mark.sandbox
def test_writes_count_at_once_even_where_no_walk_finds_them(tmp_path):
    start = "mkfs.ext4 -q image 40M && mount -o loop image disk && mkdir disk/home"
    size, _ = left_when_tripped(tmp_path, start, "head -c 1M /dev/zero >>disk/unseen")
    assert 2**23 < size < 2**24
