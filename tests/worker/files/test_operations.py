import errno
import os

import pytest

from onggi_worker.files import operations


def test_an_interrupt_during_the_clean_up_of_a_cut_write_leaves_no_draft(tmp_path, monkeypatch):
    def cut_short():
        yield b"new"
        raise EOFError

    def interrupted(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    def without_nameless_files(*_):
        raise OSError(errno.EOPNOTSUPP, "as on NFS")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "open", without_nameless_files)
    monkeypatch.setattr(os, "unlink", interrupted)
    with pytest.raises(KeyboardInterrupt):
        operations.write(str(tmp_path / "file"), cut_short())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "old"}


def test_a_write_under_way_has_no_name_that_a_kill_could_leave(tmp_path):
    def blocks():
        yield b"new"
        assert os.listdir(tmp_path) == []

    operations.write(str(tmp_path / "file"), blocks())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "new"}
