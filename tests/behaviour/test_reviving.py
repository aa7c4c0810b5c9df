"""A workspace hibernates under an overlay, and comes back with its tabs and the real Pi."""

import json
import tarfile
import tempfile

import pytest

from tests.support import pi
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux


@pytest.fixture
def tmux(laptop):
    tmux = Tmux(laptop.env, 140, 40)
    yield tmux
    tmux.close()


def send_pi(laptop, workspace):
    """Only Node and Pi's bundle, which is a quarter of the whole."""
    root, package = pi.installed(), f"node_modules/{pi.PACKAGE}"
    wanted = ("bin", f"{package}/package.json", f"{package}/dist/bundle")
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path in [
                *(root / each for each in wanted),
                *root.glob(f"{package}/dist/**/*.json"),
            ]:
                archive.add(path, path.relative_to(root))
        file.seek(0)
        unpack = ("sh", "-c", "mkdir -p ~/.local && tar -xC ~/.local")
        with laptop.start("exec", workspace, "--", *unpack, stdin=file) as process:
            _, errors = process.communicate()
    assert process.returncode == 0, errors


def test_tabs_and_a_conversation_return_and_no_command_runs_again(laptop, network, tmux):
    with pi.ModelMock(network, "model.reviving.test", ["Noted: cabbage.", "Salted."]) as model:
        template = {
            "egressPolicy": {"allowed": [model.name]},
            "setup": ["echo setup >> ~/ran"],
        }
        files = {"kimchi_workspace.yaml": json.dumps(template), "deep/a": ""}
        project = make_repository(laptop.home / "crock", files)
        server = "echo server >> ~/ran; echo serving; exec sleep 600"
        workspace = laptop.teleport(project, "serve", "--", "sh", "-c", server)["workspace"]
        send_pi(laptop, workspace)
        pi.configure_workspace(laptop, workspace, model)
        tmux.start(laptop.command([laptop.program, "attach", workspace, "serve"], project))
        tmux.wait_for("serving")
        tmux.press("C-b", "c")
        tmux.enter("pi 'Remember cabbage.'")
        tmux.wait_for("Noted: cabbage.")
        tmux.send(b"unsent")
        tmux.wait_for("unsent")
        tmux.press("C-b", "c")
        tmux.enter("cd deep; echo left-$((6 * 7))")
        tmux.wait_for("left-42")

        def listed():
            found = laptop.workspaces()[workspace]
            return found["status"], {each["name"]: each["alive"] for each in found["sessions"]}

        laptop.run("hibernate", "--yes", workspace)
        tmux.wait_for("any key wakes it")
        names = ("setup", "serve", "shell", "shell-2")
        assert listed() == ("hibernated", dict.fromkeys(names, False))
        assert "left-42" in tmux.text()

        tmux.press("x")
        tmux.wait_for("This is a new shell")
        tmux.enter("echo in-${PWD##*/}")
        tmux.wait_for("in-deep")
        assert "left-42" in tmux.text()
        assert "setup (exit 0)" in tmux.lines()[0]
        assert listed() == ("ready", {name: name != "setup" for name in names})

        def go_to(name):
            words = tmux.lines()[0].replace("•", "").split()
            tmux.press("C-b", words[words.index(name) - 1])

        go_to("serve")
        tmux.wait_for("`sleep 600` did not survive")
        assert "serving" in tmux.lines()
        go_to("shell")
        # Only the old screen has the draft.
        tmux.wait_until(lambda: "Noted: cabbage." in (text := tmux.text()) and "unsent" not in text)
        tmux.enter("Now salt it.")
        tmux.wait_for("Salted.")
        assert len(model.conversations) == 2
        said = json.dumps(model.conversations[-1])
        texts = ("Remember cabbage.", "Noted: cabbage.", "Now salt it.")
        assert [said.count(text) for text in texts] == [1, 1, 1]
        assert sorted(laptop.sh(workspace, "cat ~/ran").split()) == ["server", "setup"]
