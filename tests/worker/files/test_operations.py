import errno
import os

import pytest

from onggi_worker.files import operations


def test_a_cut_write_leaves_no_draft_on_a_volume_without_nameless_files(tmp_path, monkeypatch):
    def cut_short():
        yield b"new"
        raise EOFError

    def without_nameless_files(*_):
        raise OSError(errno.EOPNOTSUPP, "as on NFS")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "open", without_nameless_files)
    with pytest.raises(EOFError):
        operations.write(str(tmp_path / "file"), cut_short())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "old"}


def test_a_write_under_way_has_no_name_that_a_kill_could_leave(tmp_path):
    def blocks():
        yield b"new"
        assert os.listdir(tmp_path) == []

    operations.write(str(tmp_path / "file"), blocks())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "new"}


def test_a_write_flushes_each_folder_that_gained_a_name(tmp_path, monkeypatch):
    flushed = set()
    monkeypatch.setattr("onggi_common.home.flush.flush", flushed.add)
    operations.write(str(tmp_path / "a/b/file"), [b"new"])
    assert flushed >= {tmp_path, tmp_path / "a", tmp_path / "a/b"}
