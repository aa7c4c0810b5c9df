"""A Linux box that a release saved as its server, with `onggi login ssh://`."""

import contextlib

import pytest

from tests.releases.installed import since
from tests.support.box import Box
from tests.support.laptop import INSTALLED
from tests.support.repositories import make_repository

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize("version", since("0.2.0"))
def test_a_saved_box_is_reached_after_both_ends_are_upgraded(program_of, tmp_path_factory, version):
    with contextlib.closing(Box(tmp_path_factory.mktemp("box"))) as box:

        def use(program):
            box.laptop.program = box.local.program = program
            (box.home / ".local/bin/onggi").unlink()
            (box.home / ".local/bin/onggi").symlink_to(program)

        use(program_of(version))
        box.laptop.run("login", "ssh://kiln")
        project = make_repository(box.laptop.home / "project")
        box.laptop.sh(box.laptop.teleport(project)["workspace"], "echo fired >glaze")

        use(INSTALLED)
        box.laptop.run("down", "--yes")
        box.laptop.run("pull", cwd=project)
        assert (project / "glaze").read_text() == "fired\n"
