import hashlib
import json
import random
import sys
import threading

import pytest

from onggi_common.channel.calls import CallError
from onggi_worker.sessions.calls import MAX_VIEWERS
from tests.support.waiting import eventually

SIZES = "while read -r word; do echo $word $(stty size); done"


def test_a_session_without_a_command_is_a_login_shell_in_a_new_directory(sandbox):
    status = sandbox.create("shell", None, cwd=f"{sandbox.home}/new/place/")
    assert (status["alive"], status["exitCode"], status["finishedAt"]) == (True, None, None)
    watcher = sandbox.attach("shell")
    watcher.send(b"echo $0 $TERM $COLORTERM ${PWD#$HOME} x${ONLY_FOR_THE_WORKER}x; exit 3\r")
    assert watcher.end() == {"type": "exit", "code": 3}
    assert "-bash xterm-256color truecolor /new/place xx" in watcher.screen.text()
    assert sandbox.status("shell")["finishedAt"] >= status["startedAt"]


def test_arguments_arrive_intact(sandbox):
    words = ["a b", "", "$HOME", "'\"", "*", "line\nbreak", "김치", "\udcff"]
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    _, text = sandbox.run("argv", [sys.executable, "-c", script, *words])
    assert json.loads(text) == words


def test_a_program_starts_clean(sandbox):
    _, signals = sandbox.run("signals", ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"])
    # The C library keeps signals 32 and 33 to itself.
    assert [int(mask, 16) & ~(3 << 31) for mask in signals.split()[1::2]] == [0, 0]
    assert sandbox.run("fds", ["ls", "/proc/self/fd"])[1].split() == ["0", "1", "2", "3"]
    assert sandbox.run("tty", "echo mine > /dev/tty") == (0, "mine")
    ours, theirs = sandbox.run("oom", "cat /proc/{1,self}/oom_score_adj")[1].split()
    assert int(theirs) > int(ours)


def test_ctrl_c_interrupts(sandbox):
    sandbox.create("interrupted", "echo ready; exec sleep 600")
    watcher = sandbox.attach("interrupted")
    watcher.until("ready")
    watcher.send(b"\x03")
    assert watcher.end()["code"] == 130


def test_a_command_that_cannot_run_says_why(sandbox):
    assert sandbox.run("absent", ["no-such"]) == (
        127,
        "onggi: cannot run 'no-such': command not found",
    )
    assert sandbox.run("denied", ["/etc/passwd"]) == (
        126,
        "onggi: cannot run '/etc/passwd': Permission denied",
    )


def test_without_its_directory_a_shell_starts_at_home_and_a_command_does_not_run(sandbox):
    code, text = sandbox.run("nowhere", "touch ran", cwd="/etc/passwd/x")
    assert (code, "cannot enter" in text) == (126, True)
    assert not (sandbox.home / "ran").exists()
    sandbox.create("rescue", None, cwd="/etc/passwd/x")
    watcher = sandbox.attach("rescue")
    watcher.send(b"echo at=${PWD/$HOME/home}\r")
    assert "cannot enter" in watcher.until("at=home")


@pytest.mark.parametrize(
    "change",
    [
        {"name": "../x"},
        {"name": ""},
        {"command": []},
        {"command": [""]},
        {"command": ["a\0"]},
        {"command": ["\ud800"]},
        {"command": "ls"},
        {"command": ["echo", "x" * 200_000]},
        {"cols": "80"},
        {"cwd": None},
    ],
)
def test_bad_arguments_are_refused(sandbox, change):
    arguments = {"name": "bad", "cwd": ".", "command": None, "cols": 80, "rows": 24} | change
    with pytest.raises(CallError) as refusal:
        sandbox.call("create_session", **arguments)
    assert refusal.value.code == "invalid"


def test_duplicate_and_unknown_names_are_refused(sandbox):
    sandbox.create("taken", ["cat"])
    for code, call in [
        ("exists", lambda: sandbox.create("taken", ["cat"])),
        ("missing", lambda: sandbox.attach("unknown")),
        ("missing", lambda: sandbox.call("delete_session", name="unknown")),
    ]:
        with pytest.raises(CallError) as refusal:
            call()
        assert refusal.value.code == code


def test_delete_ends_even_stubborn_processes_and_keeps_files(sandbox):
    sandbox.create("doomed", "trap '' HUP; touch kept; set -m; sleep 601 & echo ready; wait")
    watcher = sandbox.attach("doomed")
    watcher.until("ready")
    sandbox.call("delete_session", name="doomed")
    assert watcher.end() == {"type": "exit", "code": 137}
    assert sandbox.status("doomed") is None
    assert (sandbox.home / "kept").exists()
    gone = "while grep -qs '60[1]' /proc/[0-9]*/cmdline; do sleep 0.05; done; echo gone"
    assert sandbox.run("doomed", gone) == (0, "gone")


def test_the_last_output_and_the_scrollback_reach_early_and_late_viewers(sandbox):
    _, early = sandbox.run("counting", ["seq", "400000"])
    late = sandbox.attach("counting")
    assert late.end() == {"type": "exit", "code": 0}
    for text in (early, late.screen.text()):
        lines = text.split()
        assert 10_000 <= len(lines) < 12_000
        assert lines == [str(n) for n in range(400_001 - len(lines), 400_001)]


def test_queries_get_one_answer_however_many_watch_and_attaching_types_nothing(sandbox):
    ask = r"printf '\e[6n\e[c'; read -rd c answer; echo ${answer//$'\e'/}"
    sandbox.create("asking", f"stty -echo; {ask}; read -r a; {ask}; read -r b; echo got=$a$b.")
    first = sandbox.attach("asking")
    first.until("[1;1R[?62;22")
    sandbox.attach("asking").until("[1;1R")
    first.send(b"x\r")
    first.until("[2;1R[?62;22")
    sandbox.attach("asking").until("[2;1R")
    first.send(b"y\r")
    first.until("got=xy.")


def test_a_viewer_that_is_a_real_terminal_is_asked_nothing(sandbox):
    script = r"stty -echo; echo ready; read; printf 'a\e[6n\e]11;?\a\e[?u\e[>cb'; cat >/dev/null"
    sandbox.create("quiet", script)
    watcher, replies = sandbox.attach("quiet", exclusive=True), []
    watcher.until("ready")
    watcher.screen.answer_queries(replies.append)
    watcher.send(b"\r")
    watcher.until("ab")
    assert replies == []


def test_modes_are_restored_after_much_output(sandbox):
    modes = r"\e[?1049h\e[?1002h\e[?1006h\e[?2004h\e[>1u"
    sandbox.create("modes", f"printf '{modes}'; seq 200000; echo done; cat")
    sandbox.attach("modes").until("done")
    late = sandbox.attach("modes")
    late.until("done")
    assert all(map(late.screen.mode, (1049, 1002, 1006, 2004)))
    assert late.screen.kitty_keyboard_flags() == 1
    assert late.received < 2000


def test_the_viewer_that_acted_last_sets_the_size_and_a_gone_one_does_not_pin_it(sandbox):
    sandbox.create("sized", SIZES)
    small, large = sandbox.attach("sized"), sandbox.attach("sized")
    small.resize(70, 20)
    small.send(b"a\r")
    small.until("a 20 70")
    large.resize(200, 60)
    large.send(b"b\r")
    small.until("b 60 200")
    assert small.screen.size == (200, 60)
    small.send(b"c\r")
    large.until("c 20 70")
    small.close()
    while large.screen.size != (200, 60):
        large.step()
    large.send({"type": "resize", "cols": "wide"})
    large.resize(10**9, 10**9)
    large.send(b"d\r")
    large.until("d 500 1000")


def test_a_read_only_viewer_cannot_type_resize_or_take_over(sandbox):
    sandbox.create("watched", SIZES)
    owner = sandbox.attach("watched", exclusive=True)
    guest = sandbox.attach("watched", read_only=True, exclusive=True)
    guest.resize(30, 10)
    guest.send(b"guest\r")
    guest.socket.shutdown(1)
    eventually(lambda: sandbox.status("watched")["viewers"] == 1)
    owner.send(b"owner\r")
    assert owner.until("owner 24 80") == "owner\nowner 24 80"


def test_an_exclusive_viewer_displaces_only_its_like(sandbox):
    sandbox.create("shared", ["cat"])
    ours, first = sandbox.attach("shared"), sandbox.attach("shared", exclusive=True)
    second = sandbox.attach("shared", exclusive=True)
    assert first.end() == {"type": "takenOver"}
    first.send(b"stale\r")
    second.send(b"fresh\r")
    assert ours.until("fresh\nfresh") == "fresh\nfresh"
    assert sandbox.status("shared")["viewers"] == 2


def test_viewers_are_capped(sandbox):
    sandbox.create("popular", ["cat"])
    for _ in range(MAX_VIEWERS):
        sandbox.attach("popular")
    with pytest.raises(CallError, match="viewers"):
        sandbox.attach("popular")


def test_a_stalled_viewer_stalls_nothing_and_catches_up(sandbox):
    sandbox.create("flood", "read; yes $(printf %070d 0) | head -c 30M; echo; echo done; cat")
    stalled, reading = sandbox.attach("flood"), sandbox.attach("flood")
    reading.send(b"\r")
    reading.until("done")
    stalled.until("done")
    assert stalled.received < 5 * 2**20
    while stalled.screen.text().count("\n") < 10_000:
        stalled.step()


def test_a_large_paste_reaches_a_slow_reader_that_also_writes(sandbox):
    paste = random.Random(1).randbytes(3 * 2**20)
    script = f"stty raw -echo; echo ready; head -c1; seq 100000; head -c {len(paste)} | sha256sum"
    sandbox.create("pasted", script)
    watcher = sandbox.attach("pasted")
    watcher.until("ready")
    pieces = [b"g", *(paste[at : at + 2**16] for at in range(0, len(paste), 2**16))]
    sender = threading.Thread(target=lambda: [watcher.send(piece) for piece in pieces])
    sender.start()
    watcher.end()
    sender.join()
    assert hashlib.sha256(paste).hexdigest() in watcher.screen.text()


def test_input_that_nobody_reads_is_held_back_and_its_sender_can_leave(sandbox):
    sandbox.create("deaf", "stty raw -echo; echo ready; sleep 600")
    watcher = sandbox.attach("deaf")
    watcher.until("ready")
    watcher.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        [watcher.send(b"x" * 2**16) for _ in range(200)]
    watcher.close()
    eventually(lambda: sandbox.status("deaf")["viewers"] == 0)
