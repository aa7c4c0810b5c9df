"""SIGKILL gives a teleport no chance to clean up, so the next one does."""

import shutil

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually


@pytest.fixture
def stalled(laptop, tmp_path):
    """Starts first teleports that get as far as connecting, with their pack and workspace made."""
    programs, started = tmp_path / "programs", []
    programs.mkdir()
    (tmp_path / "tmp").mkdir()
    # It ends with its input, and so with the teleport.
    (programs / "ssh").write_text(f"#!/bin/sh\ntouch ../waiting\n{shutil.which('cat')} >/dev/null")
    (programs / "ssh").chmod(0o755)
    env = {"PATH": f"{programs}:{laptop.env['PATH']}", "TMPDIR": str(tmp_path / "tmp")}

    def start(name):
        project = make_repository(tmp_path / name)
        started.append(laptop.start("teleport", "--detach", cwd=project, env=env))
        eventually((tmp_path / "waiting").exists)
        (tmp_path / "waiting").unlink()
        return started[-1]

    yield start
    for teleport in started:
        teleport.terminate()
        teleport.communicate()


def kill(teleport):
    teleport.kill()
    teleport.wait()


def names(laptop):
    return {each["name"] for each in laptop.workspaces().values()}


def test_the_next_teleport_tidies_and_spares_one_that_is_still_going(laptop, stalled, tmp_path):
    stalled("going")
    (in_use,) = (tmp_path / "tmp").iterdir()
    kill(stalled("killed"))
    assert len(list((tmp_path / "tmp").iterdir())) == 2
    assert names(laptop) >= {"going", "killed"}

    env = {"TMPDIR": str(tmp_path / "tmp")}
    assert laptop.json("teleport", cwd=tmp_path / "killed", env=env)["name"] == "killed"
    assert list((tmp_path / "tmp").iterdir()) == [in_use]
    eventually(lambda: [w["name"] for w in laptop.workspaces().values()].count("killed") == 1)
    assert "going" in names(laptop)
    assert (tmp_path / "killed/.git/objects").is_dir()


def test_a_workspace_that_the_user_has_taken_up_since_stays(laptop, stalled, tmp_path):
    kill(stalled("adopted"))
    laptop.sh("adopted", "echo work >~/notes")
    assert laptop.teleport(tmp_path / "adopted")["name"] == "adopted-2"
    assert laptop.sh("adopted", "cat ~/notes") == "work\n"
