import errno
import os

import pytest

from onggi_common.home.files import replace_privately


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    replace_privately(path := tmp_path / "key", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        replace_privately(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("old", 0o600)
