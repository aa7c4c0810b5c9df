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

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "unlink", interrupted)
    with pytest.raises(KeyboardInterrupt):
        operations.write(str(tmp_path / "file"), cut_short())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "old"}
