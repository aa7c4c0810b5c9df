"""Real programs look the same in tmux before a detach, after it, and after a tab switch."""

import functools
import re

import pytest

from tests.support import pi
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux

POEM = "".join(f"# line {n} 김치\nx = '{n}'\n" for n in range(200))


@pytest.fixture(scope="module")
def model(network):
    with pi.ModelMock(network, "model.screen.test") as model:
        yield model


@pytest.fixture(scope="module")
def project(laptop, model):
    template = f"egressPolicy:\n  allowed:\n    - {model.name}:80\n"
    return make_repository(
        laptop.home / "jar", {"poem.py": POEM, "kimchi_workspace.yaml": template}
    )


@pytest.fixture(scope="module")
def workspace(laptop, project):
    """Its first tab holds a program to switch to, which leaves its own colours and modes on."""
    other = r"printf '\e[?1h\e[?25l\e[44m\e[2Jthe other tab'; exec sleep infinity"
    return laptop.teleport(project, "other", "--", "bash", "-c", other)["workspace"]


class Program:
    def __init__(self, laptop, project, workspace, tmux, *command):
        self._tmux = tmux
        self._attach = laptop.command([laptop.program, "attach", workspace, command[0]], project)
        teleport = ["teleport", command[0], "--workspace", workspace, "--", *command]
        tmux.start(laptop.command([laptop.program, *teleport], project))

    def _picture(self):
        lines, cursor = self._tmux.picture()
        modes = self._tmux.state("keypad_cursor_flag", "keypad_flag", "mouse_any_flag")
        return lines[1:], cursor, modes

    def _reattach(self):
        self._tmux.press("C-d")
        self._tmux.wait_for("status=0")
        self._tmux.start(self._attach)

    def _switch_tabs(self):
        number = re.search(r"\[(\d) ", self._tmux.lines()[0])[1]
        self._tmux.press("C-b", "1")
        self._tmux.wait_for("the other tab")
        self._tmux.press("C-b", number)

    def looks_the_same_after_a_detach_and_a_tab_switch(self):
        # Twice alike, so not in the middle of a frame.
        before = self._tmux.wait_until(
            lambda: (seen := self._picture()) == self._picture() and seen
        )
        for go_and_come_back in (self._switch_tabs, self._reattach, self._switch_tabs):
            go_and_come_back()
            self._tmux.wait_until(lambda: self._picture() == before)


@pytest.fixture
def tmux(laptop):
    tmux = Tmux(laptop.env)
    yield tmux
    tmux.close()


@pytest.fixture
def start(laptop, project, workspace, tmux):
    return functools.partial(Program, laptop, project, workspace, tmux)


def wait_for_cursor(tmux, x, y):
    tmux.wait_until(lambda: tmux.state("cursor_x", "cursor_y", "cursor_flag") == (x, y, 1))


def test_vim(start, tmux):
    settings = "set number cursorline mouse=a noshowcmd | colorscheme blue | vsplit"
    vim = start("vim", "--clean", "-n", "-c", settings, "poem.py")
    tmux.wait_for("line 3 김치")
    tmux("send-keys", "-l", "101Gzt4jAtyped")
    tmux.wait_for("김치typed")
    tmux.wait_for("-- INSERT --")
    wait_for_cursor(tmux, 23, 10)
    vim.looks_the_same_after_a_detach_and_a_tab_switch()
    tmux.press("Left", "!")
    tmux.wait_for("김치type!d")


def test_less(start, tmux):
    less = start("less", "-N", "+/line.7", "poem.py")
    tmux.wait_for("15 # line 7 김치")
    tmux.press("Down")
    tmux.wait_until(lambda: "16 x = '7'" in tmux.lines()[1] and tmux.lines()[-1] == ":")
    wait_for_cursor(tmux, 1, 29)
    less.looks_the_same_after_a_detach_and_a_tab_switch()
    tmux.press("Up")
    tmux.wait_until(lambda: "15 # line 7 김치" in tmux.lines()[1])


def test_top(start, tmux):
    # It draws again only for a key or a signal, and then its clock and figures would differ.
    top = start("top", "-d", "3600", "-p", "1")
    tmux.wait_until(lambda: any(line.split()[:2] == ["1", "sandbox"] for line in tmux.lines()))
    top.looks_the_same_after_a_detach_and_a_tab_switch()
    tmux.press("h")
    tmux.wait_for("Help for Interactive Commands")


@pytest.mark.timeout(600)  # The first run installs Pi.
def test_pi(laptop, workspace, model, start, tmux):
    pi.send_to(laptop, workspace)
    pi.configure_workspace(laptop, workspace, model)
    model.script = [pi.bash("grep -c 김치 poem.py"), "There are **200** of them.", "Still here."]
    agent = start("pi", "How much kimchi?")
    tmux.wait_for("There are 200 of them.")
    assert model.conversations[-1][-1]["content"].strip() == "200"
    tmux.wait_until(lambda: "Working" not in tmux.text())
    tmux("send-keys", "-l", "half a thought")
    tmux.wait_for("half a thought")
    agent.looks_the_same_after_a_detach_and_a_tab_switch()
    tmux.enter(", finished")
    tmux.wait_for("Still here.")
    assert "half a thought, finished" in str(model.conversations[-1][-1]["content"])


@pytest.mark.timeout(600)  # The first run installs Pi.
def test_pi_on_the_laptop(laptop, project, model):
    pi.configure(laptop.home, model)
    model.script = [["Looking.", pi.bash("ls *.py")], lambda said: f"I see {said[-1]['content']}"]
    assert pi.run(laptop, "--print", "What is here?", cwd=project).strip() == "I see poem.py"
