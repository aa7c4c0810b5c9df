"""A home that changes while it is packed comes back as it stood during the pause."""

import contextlib
import io
import itertools
import mmap
import os
import random
import shutil
import subprocess

import pytest

from onggi_worker.snapshots import spool, unpacker, walker
from onggi_worker.snapshots.entries import ArchiveError
from onggi_worker.snapshots.packer import pack
from onggi_worker.snapshots.pause import Programs, SandboxPrograms
from tests.support.homes import described

MIB = 2**20


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacker, "flush_file_system", lambda _: None)  # That disk is shared.
    (tmp_path / "new").mkdir()
    return tmp_path / "new"


def restore(home, archive):
    unpacker.unpack(bytes(home), io.BytesIO(archive))


class Busy(Programs):
    """Calls `work` at each of the packer's writes and walks, until it is paused."""

    def __init__(self, home, work):
        self.home, self.work = home, work
        self.stream, self.moment, self.is_paused = io.BytesIO(), None, False
        self.sent_in_pause = self.sent_before_pause = 0

    def pack(self):
        pack(bytes(self.home), self.write, self)
        return self.stream.getvalue()

    def write(self, data):
        self.stream.write(data)
        self.sent_in_pause += self.is_paused * len(data)
        if not self.moment:
            self.work()

    def mapped_files(self):
        self.write(b"")
        self.at_last_walk = with_attributes(self.home)
        return set()

    @contextlib.contextmanager
    def paused(self):
        self.work()
        self.moment, self.is_paused = with_attributes(self.home), True
        self.sent_before_pause = self.stream.tell()
        yield
        self.is_paused = False


def with_attributes(home):
    return {
        name: (facts, os.listxattr(home / os.fsdecode(name), follow_symlinks=False))
        for name, facts in described(home).items()
    }


def change(home, chance):
    """One of the things that programs do, to anything that is there."""
    paths = sorted(home.rglob("*"))
    folders = [home, *(each for each in paths if each.is_dir() and not each.is_symlink())]
    files = [each for each in paths if each.is_file() and not each.is_symlink()]
    fresh = chance.choice(folders) / chance.choice("abcdef")
    size = chance.choice([0, 9, 9, 9, 70_000, MIB + 5])

    def overwrite():
        with chance.choice(files).open("r+b") as file:
            file.seek(chance.choice([0, 3, 200_000, 2 * MIB]))
            file.write(chance.randbytes(size or 1))

    def hollow():
        os.truncate(file := chance.choice(files), 0)
        os.truncate(file, 2 * MIB)

    action = chance.choice(
        [
            *[fresh.mkdir, lambda: fresh.write_bytes(chance.randbytes(size)), overwrite] * 2,
            hollow,
            lambda: fresh.symlink_to(f"/nowhere/{size}"),
            lambda: os.link(chance.choice(files), fresh),
            lambda: chance.choice(paths).rename(fresh),
            lambda: chance.choice(folders[1:]).rename(fresh),
            lambda: chance.choice(paths).unlink(),
            lambda: shutil.rmtree(chance.choice(folders[3:])),
            lambda: os.truncate(chance.choice(files), size),
            lambda: chance.choice(files + folders[1:]).chmod(chance.choice([0o700, 0o755])),
            lambda: os.setxattr(chance.choice(files + folders[1:]), "user.tag", b"x"),
            lambda: os.removexattr(chance.choice(files + folders[1:]), "user.tag"),
        ]
    )
    with contextlib.suppress(OSError, IndexError):
        action()


@pytest.mark.parametrize("seed", range(40))
def test_any_changes_are_amended(old, new, monkeypatch, seed):
    if seed % 2:  # Stamps alone then tell what has changed, as in a home that is mostly old.
        monkeypatch.setattr(walker, "_RECENT_NS", 20_000_000)
    chance = random.Random(seed)
    for _ in range(40):
        change(old, chance)
    busy = Busy(old, lambda: chance.random() < 0.4 and change(old, chance))
    restore(new, busy.pack())
    assert with_attributes(new) == busy.at_last_walk


def test_a_quiet_home_is_not_paused_and_is_sent_once(old):
    (old / "fresh").write_bytes(bytes(3 * MIB))
    (old / "small").write_text("just written")
    quiet = Busy(old, lambda: None)
    assert (len(quiet.pack()) < 3.1 * MIB, quiet.moment) == (True, None)


@pytest.fixture
def database(old):
    """A program that rewrites a page of a large file, again and again."""
    chance = random.Random(1)
    (old / "database").write_bytes(bytes(20 * MIB))
    with (old / "database").open("r+b", buffering=0) as file:
        yield Busy(old, lambda: os.pwrite(file.fileno(), chance.randbytes(4096), 7 * MIB))


def test_only_changed_blocks_wait_for_the_pause_and_it_waits_for_no_storage(database, new):
    archive = database.pack()
    assert 0 < len(archive) - database.sent_before_pause < 100_000
    assert database.sent_in_pause == 0
    restore(new, archive)
    assert with_attributes(new) == database.moment


def test_gnu_tar_opens_an_amended_stream_and_takes_no_patch_for_the_file(database, new):
    subprocess.run(["tar", "-xC", new], input=database.pack(), check=True, capture_output=True)
    assert (new / "database").read_bytes()[: 7 * MIB] == bytes(7 * MIB)
    assert sorted(os.listdir(new)) == ["database", "onggi-amendment"]


@pytest.mark.parametrize(("leave_free", "waits"), [(0, False), (2**62, True)])
def test_a_large_last_change_is_spooled_if_the_disk_has_room(
    database, old, new, monkeypatch, leave_free, waits
):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(spool, "LEAVE_FREE_BYTES", leave_free)
    restore(new, database.pack())
    assert with_attributes(new) == database.moment == with_attributes(old)
    assert bool(database.sent_in_pause) == waits


def test_writes_through_memory_are_seen_though_they_set_no_time(old, new, monkeypatch):
    monkeypatch.setattr(walker, "_RECENT_NS", -(10**9))
    (old / "mapped").write_bytes(bytes(4096))
    with (old / "mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        busy = Busy(old, lambda: memory.__setitem__(0, (memory[0] + 1) % 256))
        busy.mapped_files = SandboxPrograms(to_keeper=-1).mapped_files
        busy.work()
        restore(new, busy.pack())
    assert with_attributes(new) == busy.moment


def test_what_a_program_that_started_during_the_pause_wrote_is_taken_too(old, new):
    turns = itertools.count()
    busy = Busy(old, lambda: (old / "counter").write_text(str(next(turns))))

    def pause_newcomers():
        has_come = not (old / "late").exists()
        if has_come:
            (old / "late").write_text("From a new tab")
        return has_come

    busy.pause_newcomers = pause_newcomers
    restore(new, busy.pack())
    assert (new / "late").read_text() == "From a new tab"


def test_a_file_that_no_pause_settles_fails_the_pack(old, monkeypatch):
    (old / "restless").write_bytes(b"x" * 2 * MIB)
    monkeypatch.setattr(os, "pread", lambda *_: b"")
    with pytest.raises(ArchiveError, match="'~/restless' keeps changing"):
        Busy(old, lambda: None).pack()
