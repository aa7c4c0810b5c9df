"""`exec` and `terminal`."""

import os
import signal
import subprocess
import termios

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def workspace(laptop):
    return laptop.teleport(make_repository(laptop.home / "my project"))["workspace"]


@pytest.mark.one_runtime
def test_arguments_arrive_intact_in_the_projects_directory(laptop, workspace):
    words = ["", "a b", "$HOME", "it's", "*", "--help", "--", "\n", "é"]
    done = laptop.run("exec", workspace, "--", "printf", r"%s\0", *words)
    assert done.stdout.split("\0")[:-1] == words
    assert laptop.sh(workspace, "pwd") == "/home/sandbox/my project\n"


def test_streams_and_status_are_the_commands_own(laptop, workspace):
    script = "cat; echo err >&2; exit 42"
    done = laptop.run("exec", workspace, "--", "sh", "-c", script, input="in", status=42)
    assert (done.stdout, done.stderr) == ("in", "err\n")
    laptop.sh(workspace, "kill -KILL $$", status=137)
    assert "not found" in laptop.run("exec", workspace, "--", "no-such", status=127).stderr


def test_binary_data_passes_both_ways(laptop, workspace):
    data = bytes(range(256)) * 100_000
    assert laptop.run("exec", workspace, "--", "cat", input=data, text=False).stdout == data


def test_ctrl_c_ends_the_command(laptop, workspace):
    with laptop.start("exec", workspace, "--", "sh", "-c", "echo $$; exec sleep 1000") as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    eventually(lambda: laptop.sh(workspace, f"test -e /proc/{pid} || echo gone"))


def test_a_reader_that_leaves_ends_the_command(laptop, workspace):
    with laptop.start("exec", workspace, "--", "yes") as process:
        assert process.stdout.readline() == "y\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, "")


def test_a_background_job_outlives_the_command(laptop, workspace):
    pid = int(laptop.sh(workspace, "sleep 1000 >/dev/null 2>&1 & echo $!"))
    assert laptop.sh(workspace, f"cat /proc/{pid}/comm; kill {pid}") == "sleep\n"


def test_terminal_is_a_login_shell_in_the_project(laptop, workspace):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (33, 111))
    streams = {"stdin": theirs, "stdout": subprocess.PIPE}
    with laptop.start("terminal", workspace, **streams) as process:
        process.stdout.read(1)
        os.write(ours, b'shopt -q login_shell && echo "$PWD $(stty size)"; exit 5\n')
        assert "/home/sandbox/my project 33 111" in process.stdout.read()
        assert process.wait() == 5
    os.close(ours)
    os.close(theirs)


@pytest.mark.one_runtime
def test_home_stands_in_for_a_project_that_is_gone(laptop, workspace):
    laptop.sh(workspace, 'mv "$PWD" ~/moved')
    done = laptop.run("exec", workspace, "--", "sh", "-c", "pwd; mv moved 'my project'")
    assert done.stdout == "/home/sandbox\n"
    assert "gone" in done.stderr
