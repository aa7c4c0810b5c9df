import os

import pytest

from onggi_common.sandbox import ARRIVED_SYSTEM
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.runtimes.local.folder import Folder
from onggi_controller.runtimes.local.systems import Images


def arrived(state, name):
    folder = Folder(state / "workspaces" / name)
    (folder.home / ARRIVED_SYSTEM / name).mkdir(parents=True)
    return folder


def test_the_first_to_arrive_is_shared_and_is_kept_while_a_workspace_is_made_from_it(tmp_path):
    images = Images(tmp_path / "images")
    first, second, other = (arrived(tmp_path, name) for name in ("first", "second", "other"))
    for folder, key in ((first, "a"), (second, "a"), (other, "b")):
        images.adopt(folder, key)
        assert os.listdir(folder.home) == []
    assert os.listdir(second.system / "image") == ["first"]

    (other.system / "image").unlink()
    images.prune(tmp_path / "workspaces", short_of_disk=True)
    assert sorted(os.listdir(tmp_path / "images")) == ["a", "b"]
    for key in "ab":
        os.utime(tmp_path / "images" / key, (0, 0))
    images.prune(tmp_path / "workspaces", short_of_disk=False)
    assert os.listdir(tmp_path / "images") == ["a"]


def test_a_link_is_never_adopted(tmp_path):
    (folder := Folder(tmp_path / "workspace")).home.mkdir(parents=True)
    (folder.home / ARRIVED_SYSTEM).symlink_to(tmp_path)
    with pytest.raises(RuntimeFailedError, match="did not arrive"):
        Images(tmp_path / "images").adopt(folder, "")
