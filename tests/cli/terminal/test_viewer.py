"""The viewer in a real terminal, against a server that the test scripts."""

import base64
import contextlib
import json
import signal

import pytest
from websockets.exceptions import ConnectionClosed

from tests.cli.terminal.stage import LOOKS, MODES, Stage, input_until


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    yield stage
    stage.close()


ENDINGS = {
    "None": lambda stage, _: stage.tmux.send(b"\x1b[100;5u"),
    "5": lambda _, connection: connection.send('{"type": "exit", "code": 5}'),
    "OnggiError": lambda _, connection: connection.close(4004, "the workspace was deleted"),
    "KeyboardInterrupt": lambda stage, _: stage.signal(signal.SIGTERM),
}


@pytest.mark.parametrize("result", ENDINGS)
def test_however_it_ends_the_terminal_is_left_as_found(stage, result):
    connection = stage.attach(b"\x1b[?1;1002h\x1b=\x1b[?25l")
    assert stage.tmux.state(*MODES, *LOOKS) == (1, 1, 1, 1, 1, 0, 0)
    ENDINGS[result](stage, connection)
    stage.tmux.wait_for(f"result: {result}")
    stage.tmux.wait_for("status=0")
    assert stage.tmux.state(*MODES, *LOOKS) == (0, 0, 0, 0, 0, 1, 1)
    stage.tmux.enter("stty -a | grep -Eo ' -?(icanon|echo) ' | xargs")
    stage.tmux.wait_for("\nicanon echo\n")


def test_input_reaches_the_program_up_to_the_moment_of_leaving(stage):
    connection = stage.attach(b"\x1b[?1000;1006h")
    query = "readOnly=false&paced=true&news=true&wake=true"
    assert connection.request.path == f"/w/id/v1/terminal/main?{query}"
    assert connection.request.headers["Authorization"] == "Bearer t0ken"
    assert "Sec-WebSocket-Extensions" not in connection.request.headers
    stage.tmux.press("Escape")
    assert input_until(connection, b"\x1b") == b"\x1b"
    stage.tmux.send(b"\x03\x1b[<0;4;3M\x02\x04last\x04")
    assert input_until(connection, b"last") == b"\x03\x1b[<0;4;2M\x04last"


@pytest.mark.parametrize("bracketed", [False, True])
def test_a_paste_holds_no_hotkeys_and_is_marked_only_for_a_program_that_asked(stage, bracketed):
    connection = stage.attach(b"\x1b[?2004h" * bracketed)
    text = b"a\x02b\x04" * 250_000
    stage.tmux.paste(text)
    stage.tmux.send(b"!")
    expected = b"\x1b[200~" + text + b"\x1b[201~" if bracketed else text
    assert input_until(connection, b"!") == expected + b"!"


def test_an_outage_shows_and_what_is_typed_in_it_is_discarded(stage):
    stage.attach().close(1012)
    stage.tmux.wait_for("link lost")
    stage.tmux.enter("echo x")
    stage.tmux.wait_for("input discarded")
    connection = stage.attach()
    assert connection.request.path.endswith("&wake=false")
    assert "input discarded" in stage.tmux.text()
    stage.tmux.send(b"!")
    assert input_until(connection, b"!") == b"!"
    stage.tmux.wait_until(lambda: "discarded" not in stage.tmux.text())


def test_the_rest_of_a_paste_that_an_outage_cut_is_discarded(stage):
    connection = stage.attach()
    stage.tmux.send(b"\x1b[200~# do not ")
    input_until(connection, b"not ")
    connection.close(1012)
    connection = stage.attach()
    stage.tmux.send(b"run this\r\x1b[201~!")
    assert input_until(connection, b"!") == b"!"


def test_ctrl_d_leaves_during_an_outage(stage):
    stage.attach().close(1011)
    stage.tmux.wait_for("link lost")
    stage.tmux.press("C-d")
    stage.tmux.wait_for("result: None")


def test_an_expired_token_is_replaced_but_a_refusal_is_final(stage):
    stage.attach().close(4001, "expired")
    stage.arrival().close(4001, "revoked")
    stage.tmux.wait_for("The server refused the terminal (revoked)")


def test_nonsense_from_the_sandbox_is_survived(stage):
    connection = stage.attach()
    for message in ("{", "[]", "[" * 100_000, '{"type": "size", "cols": -1, "rows": 1e3}'):
        connection.send(message)
    connection.send(json.dumps({"type": "size", "cols": 10**30, "rows": 10**30}))
    connection.send(json.dumps({"type": "painted", "scrollback": True}))
    connection.send(b"attached\x1b]2;retitled\a\x7f and well")
    connection.send('{"type": "exit", "code": -4000}')
    stage.tmux.wait_for("attached and well\nresult: 1")
    assert "retitled" not in stage.tmux("display-message", "-p", "#{pane_title}")


def test_ctrl_d_leaves_while_the_output_asks_for_endless_work(stage):
    stage.attach().send(b"a\x1b[65535b" * 400_000)
    stage.tmux.wait_for("aaaa")
    stage.tmux.press("C-d")
    stage.tmux.wait_for("result: None")


def test_waking_from_sleep_drops_a_link_that_still_looks_alive(stage):
    stage.attach()
    stage.signal(signal.SIGUSR1)
    stage.tmux.wait_for("[1 main!]")
    connection = stage.attach()
    stage.tmux.send(b"!")
    assert input_until(connection, b"!") == b"!"


def test_a_copy_is_passed_on_but_no_query_and_nothing_in_a_repaint(stage):
    def copy(text):
        return b"\x1b]52;c;" + base64.b64encode(text) + b"\a"

    stage.tmux("set", "-g", "set-clipboard", "on")
    connection = stage.attach(copy(b"replayed"))
    connection.send(b"\x1b]52;c;?\a" + copy(b"x" * (2**19 + 1)))
    stage.tmux.wait_for("not copied: over 512 KiB")
    connection.send(copy("김치\n\x1b[201~".encode()))
    stage.tmux.wait_for("copied 8 characters")
    assert stage.tmux("show-buffer") == "김치\n[201~"
    assert len(stage.tmux("list-buffers").splitlines()) == 1
    connection.send(b"\x1b]52;c;?\aasked")
    stage.tmux.wait_for("asked")
    stage.tmux.send(b"!")
    assert input_until(connection, b"!") == b"!"


def test_a_background_tab_cannot_copy_and_gives_up_its_link(tmp_path):
    with contextlib.closing(Stage(tmp_path, ["main", "other"])) as stage:
        stage.tmux("set", "-g", "set-clipboard", "on")
        main = stage.attach()
        (tmp_path / "silent").touch()  # So no listing can end the link first.
        stage.tmux.press("C-b", "n")
        stage.attach()
        main.send(b"\x1b]52;c;aGk=\a")
        stage.tmux.wait_for("1 main•")
        with pytest.raises(ConnectionClosed):
            input_until(main, b"never")
        assert stage.tmux("list-buffers") == ""


def test_each_tab_has_its_own_modes_and_its_own_input(tmp_path):
    with contextlib.closing(Stage(tmp_path, ["main", "other"])) as stage:
        main = stage.attach(b"\x1b[?1;1002h\x1b=")
        stage.tmux.send(b"one\x022\x1b[200~two\x1b[201~!")
        assert input_until(main, b"one") == b"one"
        other = stage.attach(b"\x1b[?2004h")
        assert other.request.path.startswith("/w/id/v1/terminal/other?")
        assert input_until(other, b"!") == b"\x1b[200~two\x1b[201~!"
        stage.tmux.wait_until(lambda: stage.tmux.state(*MODES) == (1, 0, 0, 0, 0))
        stage.tmux.press("C-b", "p")
        stage.tmux.wait_until(lambda: stage.tmux.state(*MODES) == (1, 1, 1, 1, 1))


def test_help_and_questions_take_one_key_and_no_paste(stage):
    connection = stage.attach()
    stage.tmux.press("C-b", "?")
    stage.tmux.wait_for("Open a shell in a new tab")
    stage.tmux.press("q", "C-b", "x")
    stage.tmux.wait_for("Close main and end its program? y/n")
    stage.tmux.paste(b"y")
    stage.tmux.send(b"n!")
    assert input_until(connection, b"!") == b"!"
    assert not (stage.directory / "closed").exists()
    stage.tmux.send(b"\x02xy")
    stage.tmux.wait_for("result: None")
    assert (stage.directory / "closed").read_text() == "main"
