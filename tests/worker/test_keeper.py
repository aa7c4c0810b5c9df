import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from onggi_common.channel.socket_paths import short_address
from onggi_worker.sessions.registry import MAX_SESSIONS
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Sandbox, children


@pytest.fixture
def sandbox(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    yield sandbox
    sandbox.close()


def test_a_session_and_its_screen_outlive_the_worker(sandbox):
    script = r"seq 400000; printf '\e[?1049h\e[?2004h\e[6n'; read -rsd R; echo ready; cat"
    started = sandbox.create("kept", script, cols=90, rows=20)
    sandbox.attach("kept").until("ready")
    for word in ("one", "two"):
        sandbox.kill_worker()
        watcher = sandbox.attach("kept")
        watcher.send(f"{word}\r".encode())
        watcher.until(f"{word}\n{word}")
    assert watcher.screen.text().split()[-5:] == ["ready", "one", "one", "two", "two"]
    assert (watcher.screen.size, watcher.screen.mode(2004)) == ((90, 20), True)
    assert sandbox.status("kept")["startedAt"] == started["startedAt"]
    watcher.screen.feed(b"\x1b[?1049l")
    assert "399999\n400000" in watcher.screen.text()


def test_a_program_that_ends_while_the_worker_is_down_keeps_its_last_words(sandbox):
    assert sandbox.run("earlier", "echo before") == (0, "before")
    sandbox.create("brief", "until [ -e go ]; do sleep 0.02; done; echo after; touch went; exit 7")
    os.kill(sandbox.pid_of("onggi_worker"), signal.SIGSTOP)
    (sandbox.home / "go").touch()
    eventually((sandbox.home / "went").exists)
    sandbox.kill_worker()
    for name, code, text in (("earlier", 0, "before"), ("brief", 7, "after")):
        watcher = sandbox.attach(name)
        assert (watcher.end()["code"], watcher.screen.text()) == (code, text)


def test_a_stray_kill_inside_does_not_stop_the_sandbox(sandbox):
    assert sandbox.run("stray", "for s in TERM INT HUP KILL; do kill -$s 1; done")[0] == 0
    assert sandbox.run("after", "echo alive") == (0, "alive")


def test_orphans_are_reaped(sandbox):
    script = "pid=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.02; done"
    assert sandbox.run("orphaning", script)[0] == 0


def test_stopping_hangs_up_on_programs_and_does_not_wait_for_stubborn_ones(sandbox):
    sandbox.create("polite", "trap '' TERM; trap 'touch saved; exit' HUP; echo ready; read")
    sandbox.create("stubborn", "trap '' HUP TERM; echo ready; sleep 600")
    for name in ("polite", "stubborn"):
        sandbox.attach(name).until("ready")
    inside = children(sandbox.keeper)
    assert sandbox.close() == 0
    assert (sandbox.home / "saved").exists()
    assert not any(Path(f"/proc/{pid}").exists() for pid in inside)


def test_the_ssh_server_starts_again_when_someone_dials(sandbox):
    os.kill(first := eventually(lambda: sandbox.pid_of("onggi_worker.ssh")), signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{first}").exists())
    with socket.socket(socket.AF_UNIX) as client, short_address(sandbox.ssh_path) as address:
        client.connect(address)
        assert client.recv(8) == b"SSH-2.0-"


def test_sessions_are_capped_and_an_ended_one_makes_room(sandbox):
    sandbox.run("ended", ["true"])
    for number in range(MAX_SESSIONS):
        sandbox.create(f"s{number}", ["cat"])
    with pytest.raises(CallError, match="64 sessions are running"):
        sandbox.create("extra", ["cat"])
    sandbox.kill_worker()
    assert len(sandbox.call("sessions")["sessions"]) == MAX_SESSIONS
    assert sandbox.status("ended") is None


def test_deleted_sessions_leave_no_descriptors(sandbox):
    def held():
        sandbox.call("sessions")
        pids = (sandbox.keeper, sandbox.pid_of("onggi_worker"))
        links = [os.path.realpath(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()]
        return [link for link in links if "journal" in link or "ptmx" in link]

    sandbox.create("passing", ["cat"])
    assert held()
    sandbox.call("delete_session", name="passing")
    eventually(lambda: not held())


def test_booting_runs_nothing_of_the_users_and_does_not_load_the_emulator(sandbox):
    site = sandbox.home / ".local/lib/python{}.{}/site-packages".format(*sys.version_info)
    site.mkdir(parents=True)
    (site / "usercustomize.py").write_text(f"open('{sandbox.home}/ran', 'w')")
    for profile in (".profile", ".bashrc"):
        (sandbox.home / profile).write_text("touch ~/ran")
    sandbox.call("sessions")
    sandbox.kill_worker()
    sandbox.call("sessions")
    assert not (sandbox.home / "ran").exists()
    assert "ghostty" not in Path(f"/proc/{sandbox.pid_of('onggi_worker')}/maps").read_text()


def test_the_keeper_runs_only_as_the_first_process():
    command = [sys.executable, "-m", "onggi_worker.keeper", "3", "4"]
    assert "PID namespace" in subprocess.run(command, capture_output=True, text=True).stderr
