"""A viewer outlives the embedded controller."""

import json
import os
import signal

from tests.support.repositories import make_repository
from tests.support.tmux import Tmux


def test_a_viewer_starts_a_killed_controller_again_and_carries_on(laptop, request):
    def controller():
        return json.loads((laptop.state / "controller.json").read_text())["pid"]

    project = make_repository(laptop.home / "jar")
    script = "echo ready; until [ -e ~/go ]; do sleep 0.05; done; echo back; read; echo got-$REPLY"
    workspace = laptop.teleport(project, "--", "bash", "-c", script)["workspace"]
    tmux = Tmux(laptop.env)
    request.addfinalizer(tmux.close)
    tmux.start(laptop.command([laptop.program, "attach"], project))
    tmux.wait_for("ready")

    os.kill(killed := controller(), signal.SIGKILL)
    # No other command runs meanwhile, so it is the viewer that starts the new one.
    tmux.wait_until(lambda: (laptop.state / "controller.json").exists() and controller() != killed)
    laptop.sh(workspace, "touch ~/go")
    tmux.wait_for("ready\nback")
    assert "link lost" not in tmux.text()
    tmux.enter("it")
    tmux.wait_for("status=0")
    assert "got-it" in tmux.text()
