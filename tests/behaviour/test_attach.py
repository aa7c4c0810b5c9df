"""`teleport` and `attach` in a real terminal."""

import hashlib
import itertools
import subprocess
import sys

import pytest

from tests.support.repositories import make_repository
from tests.support.tmux import Tmux

# A teleport would do this too, but only after a needless transfer.
START_SESSION = """
import sys
from onggi.api.client import Client
workspace, name, *command = sys.argv[1:]
Client().start_session(workspace, name, cwd="/home/sandbox/jar", command=command)
"""
_numbers = itertools.count()


@pytest.fixture(scope="module")
def project(laptop):
    poem = "".join(f"# line {n} 김치\nx = '{n}'\n" for n in range(200))
    return make_repository(laptop.home / "jar", {"poem.py": poem})


@pytest.fixture(scope="module")
def workspace(laptop, project):
    return laptop.teleport(project)["workspace"]


@pytest.fixture
def terminal(laptop, project):
    """Makes a terminal; `terminal.onggi(...)` runs the CLI in it."""
    made = []

    def make(*size):
        made.append(tmux := Tmux(laptop.env, *size))
        tmux.onggi = lambda *arguments, cwd=project: tmux.start(
            laptop.command([laptop.program, *arguments], cwd)
        )
        return tmux

    yield make
    for tmux in made:
        tmux.close()


@pytest.fixture
def start(laptop, workspace):
    """Starts a session in the shared workspace, and gives the arguments that attach to it."""

    def start(*command):
        name = f"s{next(_numbers)}"
        argv = laptop.command([sys.executable, "-c", START_SESSION, workspace, name, *command])
        subprocess.run(argv, env=laptop.env, check=True)
        return "attach", workspace, name

    return start


def leave(tmux):
    tmux.press("C-d")
    tmux.wait_for("status=0")


def test_teleport_gives_a_prompt_and_attach_finds_it_as_it_was_left(laptop, terminal):
    project = make_repository(laptop.home / "crock")
    tmux = terminal()
    tmux.onggi("teleport", cwd=project)
    tmux.wait_for("Ctrl+D leaves")
    tmux.enter(r"printf '\e[1;32m%s\e[m\n' $USER:$PWD $(ls); read -p $((6*7))? x; echo got-$x")
    tmux.wait_for("sandbox:/home/sandbox/crock\nREADME.md\n42?")
    before = tmux.picture()
    assert "crock" in tmux.lines()[0]
    leave(tmux)
    assert "keeps running" in tmux.text()
    assert tmux.state("alternate_on") == (0,)

    tmux.onggi("attach", cwd=project)
    tmux.wait_until(lambda: tmux.picture() == before)
    tmux.enter("it")
    tmux.wait_for("got-it")


@pytest.mark.one_runtime
def test_tabs_follow_the_workspaces_sessions(laptop, terminal):
    project = make_repository(laptop.home / "tabs")
    script = "seq 10020; until [ -e ~/go ]; do sleep 0.05; done; echo late; read; exit 3"
    workspace = laptop.teleport(project, "first", "--", "bash", "-c", script)["workspace"]
    tmux, other = terminal(100, 30), terminal(70, 20)
    other.onggi("attach", workspace)
    other.wait_for("10020")
    tmux.onggi("attach", workspace)
    tmux.wait_for("10020")

    tmux.press("C-b", "[", "g")
    tmux.wait_until(lambda: tmux.lines()[1:3] == ["1", "2"])
    tmux.send(b"\x1b[<65;5;5M")
    tmux.wait_until(lambda: tmux.lines()[1] == "4")
    tmux.press("NPage", "Up")
    tmux.wait_until(lambda: tmux.lines()[1] == "31")
    tmux.press("Escape")
    tmux.wait_for("10020")

    tmux.send(b"\x02cecho $((6*7)) $PWD\r")
    tmux.wait_for("42 /home/sandbox/tabs")
    assert "[2 shell]" in tmux.lines()[0]
    other.wait_for("[1 first] 2 shell•")
    # A tab in the background has no say in the size.
    size = "stty -F /proc/$(grep -lz 'exit [3]' /proc/[0-9]*/cmdline | head -1 | cut -d/ -f3)/fd/0"
    tmux.wait_until(lambda: laptop.sh(workspace, f"{size} size").split() == ["19", "70"])
    tmux.enter("touch ~/go")
    tmux.wait_for("1 first•")
    other.wait_for("late")
    other.enter("")
    other.wait_for("[1 first (exit 3)]")
    tmux.wait_for("1 first• (exit 3)")
    tmux.press("C-b", "1")
    tmux.wait_for("10020\nlate")
    tmux.press("C-b", "x", "y")
    for each in (tmux, other):
        each.wait_until(lambda each=each: "[1 shell]" in each.text() and "42 /" in each.text())
    tmux.enter("exit 7")
    for each in (tmux, other):
        each.wait_for("ended with status 7")


def test_a_full_screen_program_looks_the_same_after_attach(terminal, start):
    attach = start("bash", "-c", "echo beneath; less -N +/line.7 poem.py; cat")
    tmux = terminal()
    tmux.onggi(*attach)
    tmux.wait_for("line 7 김치")
    tmux.press("G")
    tmux.wait_for("x = '199'\n(END)")
    before = tmux.picture()
    leave(tmux)

    tmux.onggi(*attach)
    tmux.wait_until(lambda: tmux.picture() == before)
    tmux.press("Up")  # less knows the arrow only in the cursor-key mode that it set.
    tmux.wait_for("line 199 김치\n:")
    tmux.press("q")
    tmux.wait_until(lambda: tmux.text().split("\n", 1)[1].strip() == "beneath")


@pytest.mark.one_runtime
def test_the_program_follows_the_window(terminal, start):
    attach = start("bash", "-c", "while sleep 0.05; do printf '\\r%s  ' \"$(stty size)\"; done")
    tmux = terminal(80, 24)
    tmux.onggi(*attach)
    tmux.wait_for("23 80")
    tmux.resize(120, 40)
    tmux.wait_for("39 120")
    assert tmux.lines()[0].endswith("Ctrl+D leaves")
    leave(tmux)
    wide = terminal(200, 60)
    wide.onggi(*attach)
    wide.wait_for("59 200")


@pytest.mark.one_runtime
def test_the_only_command_leaves_its_output_and_tells_its_status(laptop, terminal):
    tmux = terminal()
    command = "seq 100; printf '\\e[31mfailed\\n'; exit 3"
    tmux.onggi("teleport", "--", "bash", "-c", command, cwd=make_repository(laptop.home / "pot"))
    tmux.wait_for("ended with status 3")
    lines = tmux.lines("-e", "-S", "-")
    assert lines[lines.index("1") :][:101] == [*map(str, range(1, 101)), "failed"]


@pytest.mark.one_runtime
def test_ctrl_b_ctrl_d_ends_a_programs_input(terminal, start):
    tmux = terminal()
    tmux.onggi(*start("bash", "-c", "echo ready; wc -l"))
    tmux.wait_for("ready")
    tmux.enter("one")
    tmux.press("C-b", "C-d")
    tmux.wait_for("(exit 0)]")
    assert "one\n1\n" in tmux.text()


def test_ctrl_c_stops_a_flood(terminal, start):
    tmux = terminal()
    tmux.onggi(*start("yes", "flooding"))
    tmux.wait_for("flooding")
    tmux.press("C-c")
    tmux.wait_for("(exit 130)]")


def test_a_long_paste_arrives_whole_though_the_tab_is_left_at_once(terminal, start):
    text = b"a\x02b\x04" * 290_000  # a little more than the worker holds for a slow program
    slow = "stty raw -echo; echo ready; sleep 3"
    reader = f"{slow}; head -c {len(text)} | tee /dev/tty | sha256sum >~/sum"
    tmux = terminal()
    tmux.onggi(*start("bash", "-c", reader))
    tmux.wait_for("ready")
    tmux.paste(text)
    tmux.send(b"\x02cuntil grep . ~/sum; do sleep 0.1; done\r")
    tmux.wait_for(hashlib.sha256(text).hexdigest())


def test_killing_the_worker_ends_no_session(laptop, workspace, terminal, start):
    find = r"grep -lzx onggi_worke[r] /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3"
    tmux = terminal()
    tmux.onggi(*start("bash", "-c", "echo ready; read; echo still-$REPLY; cat"))
    tmux.wait_for("ready")
    (worker,) = laptop.sh(workspace, find).split()
    laptop.sh(workspace, f"kill -KILL {worker}")
    # A key that is typed before the link is back is discarded.
    tmux.wait_until(lambda: tmux.enter("here") or "still-" in tmux.text())
    assert tmux.lines()[1] == "ready"
    assert laptop.sh(workspace, find).split() not in ([], [worker])


@pytest.mark.one_runtime
def test_a_read_only_viewer_sees_all_and_changes_nothing(terminal, start):
    attach = start("bash", "-c", "echo ready; while read -r x; do echo $x $(stty size); done")
    owner, guest = terminal(100, 30), terminal(60, 20)
    owner.onggi(*attach)
    owner.wait_for("ready")
    guest.onggi(*attach, "--read-only")
    guest.wait_for("ready")
    assert "read-only" in guest.lines()[0]
    guest.press("C-b", "c")
    guest.wait_for("cannot open or close")
    guest.press("C-b", "x", "y")
    guest.press("C-b", "[")
    guest.wait_until(lambda: "scrollback 0/0" in (bar := guest.lines()[0]) and "load" not in bar)
    guest.press("q")
    guest.enter("guest")
    guest.resize(70, 15)
    owner.enter("owner")
    guest.wait_for("owner 29 100")
    leave(guest)
    owner.enter("alone")
    owner.wait_for("ready\nowner\nowner 29 100\nalone\nalone 29 100")
