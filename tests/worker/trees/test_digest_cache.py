import os
import time

import pytest

from onggi_common.trees import files
from onggi_common.trees.files import Disk
from onggi_worker.trees.blob_files import MadeFile
from onggi_worker.trees.digest_cache import CachingDisk, cache_seed_files

HOUR = 3600 * 10**9


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "tree/folder/file").parent.mkdir(parents=True)
    path.write_text("one\n")
    return path


@pytest.fixture
def look(tmp_path, monkeypatch):
    """Gives the file's value, and whether it was read. By default it has long been left alone."""
    digest, read = files.digest, []
    monkeypatch.setattr(files, "digest", lambda path: read.append(path) or digest(path))

    def look(now=None):
        expected = Disk(tmp_path / "tree").value("folder/file")
        read.clear()
        disk = CachingDisk(tmp_path / "tree", tmp_path / "store", now or time.time_ns() + HOUR)
        value = disk.value("folder/file")
        disk.save()
        assert value == expected
        return value, bool(read)

    return look


def test_an_unchanged_file_is_read_once(file, look):
    value, was_read = look()
    assert was_read
    assert look() == look() == (value, False)


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(file, look):
    before, (old, _) = file.stat(), look()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock ticks
        file.write_text("two\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert look()[0] != old


def test_a_twin_that_is_moved_in_with_its_folder_is_seen(file, look, tmp_path):
    (twin := tmp_path / "other/file").parent.mkdir()
    twin.write_text("two\n")
    for each in (file, twin):
        os.utime(each, ns=(1, 1))
    old, _ = look()
    file.parent.rename(tmp_path / "away")
    twin.parent.rename(file.parent)
    assert look()[0] != old


def test_a_file_that_was_just_written_is_not_remembered(file, look):
    look(now=file.stat().st_ctime_ns + 10**9)
    assert look()[1]


@pytest.mark.parametrize(("later_ns", "is_read"), [(1, False), (0, True)])
def test_a_teleports_file_counts_only_if_the_clock_moved_before_it_was_placed(
    file, look, tmp_path, later_ns, is_read
):
    made = MadeFile("", Disk(file.parent).value("file"), file.stat(), has_returns=False)
    cache_seed_files(tmp_path / "store", {"folder/file": made}, made.status.st_ctime_ns + later_ns)
    assert look()[1] == is_read


@pytest.mark.parametrize("content", [b"", b'{"a', b"[]", b"\xff"])
def test_a_damaged_cache_is_made_afresh(file, look, tmp_path, content):
    look()
    (cache,) = (tmp_path / "store").iterdir()
    cache.write_bytes(content)
    assert [look()[1], look()[1]] == [True, False]


def test_a_cache_that_cannot_be_saved_fails_nothing(file, look, tmp_path):
    (tmp_path / "store").touch()
    assert [look()[1], look()[1]] == [True, True]
