"""`onggi down` under work, and with a controller that cannot be asked to leave."""

import contextlib
import json
import os
import re
import signal
import socket

import pytest

from onggi.connection import embedded
from onggi_common.channel.socket_paths import short_address
from tests.support.controllers import controller_record
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux


def test_down_and_hibernate_ask_before_they_end_a_run_that_has_just_begun(new_laptop, tmp_path):
    laptop = new_laptop()
    project = make_repository(tmp_path / "project")
    started = laptop.run("run", "--detach", "--json", "--", "sleep", "600", cwd=project)
    workspace = json.loads(started.stdout)["workspace"]
    with contextlib.closing(Tmux(laptop.env, cols=200)) as terminal:
        for arguments, refusal in ((["down"], "nothing was"), (["hibernate", workspace], "left")):
            terminal.start(laptop.command([laptop.program, *arguments]))
            terminal.wait_for("End that, and")
            assert "a run" in terminal.text()
            terminal.enter("n")
            terminal.wait_for("status=1")
            assert refusal in terminal.text()
    assert laptop.workspaces()[workspace]["status"] == "ready"
    said = laptop.run("down").stderr
    assert "a run" in said
    assert "which this ends" in said
    assert laptop.workspaces()[workspace]["status"] == "hibernated"


def test_a_stop_names_what_is_running_now_and_only_that(new_laptop, tmp_path):
    laptop = new_laptop()
    workspace = laptop.teleport(make_repository(tmp_path / "project"))["workspace"]
    laptop.sh(workspace, "true")
    assert "busy" not in laptop.run("hibernate", workspace).stderr
    for stop in (["hibernate", workspace], ["down"]):
        laptop.sh(workspace, "nohup sleep 900 >/dev/null 2>&1 &")
        said = laptop.run(*stop).stderr
        assert ("is busy with the command sleep" in said, "SSH" in said) == (True, False)
    laptop.sh(workspace, "nohup sh -c 'while :; do :; done' >/dev/null 2>&1 &")
    assert re.search(r"busy with the (command|busy process) sh\b", laptop.run("down").stderr)


def suspend(laptop):
    os.kill(controller_record(laptop)["pid"], signal.SIGSTOP)


def damage_key(laptop):
    (laptop.state / "controller.key").write_bytes(bytes(40))


@pytest.mark.parametrize(("harm", "words"), [(suspend, "suspended"), (damage_key, "damaged")])
def test_doctor_sees_a_broken_controller_and_down_ends_it(new_laptop, tmp_path, harm, words):
    laptop = new_laptop()
    workspace = laptop.teleport(make_repository(tmp_path / "project"))["workspace"]
    laptop.sh(workspace, "echo work > unsaved")
    harm(laptop)
    (failed,) = (each for each in laptop.json("doctor", status=1) if each["status"] == "failed")
    assert (failed["name"], words in failed["detail"]) == ("controller", True)
    assert "Killing the controller" in laptop.run("down").stderr
    assert laptop.workspaces()[workspace]["status"] == "hibernated"
    assert laptop.sh(workspace, "cat unsaved") == "work\n"


def test_a_controller_that_accepts_and_never_answers_is_hung(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.setattr(embedded, "_ANSWER_SECONDS", 0.1)
    with socket.socket(socket.AF_UNIX) as hung, short_address(embedded.socket_path()) as address:
        hung.bind(address)
        hung.listen(0)
        for _ in range(3):  # The first fills its backlog.
            assert "does not answer" in embedded._fault(os.getpid())
            assert embedded.answers()
