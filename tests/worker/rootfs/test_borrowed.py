import errno
import os

import pytest

from onggi_worker.rootfs import borrowed


@pytest.fixture
def full_volume(tmp_path, monkeypatch):
    def copy(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(borrowed, "_copy", copy)
    return tmp_path


def test_a_full_volume_starts_on_its_last_layout(full_volume):
    (full_volume / "system/opt").mkdir(parents=True)
    (full_volume / "system/opt/onggi").symlink_to("/.onggi/code")
    (full_volume / "system/.onggi-borrowed").touch()
    borrowed.lay_out(str(full_volume), ["opt"])
    assert sorted(os.listdir(full_volume)) == ["home", "system"]


def test_a_full_volume_with_no_layout_starts_once_the_system_is_set_aside(full_volume):
    with pytest.raises(OSError, match="No space"):
        borrowed.lay_out(str(full_volume), ["opt"])
    borrowed.lay_out(str(full_volume), [])
    assert os.listdir(full_volume) == ["home"]
