"""The viewer in a real terminal, against a server that the test scripts."""

import json
import os
import queue
import signal
import sys
import threading

import pytest
from websockets.sync.server import unix_serve

from onggi_common.channel.socket_paths import short_address
from tests.support.tmux import Tmux

PROGRAM = """
import os, pathlib, signal, sys
from onggi.access import Access
from onggi.errors import OnggiError
from onggi.terminal.viewer import view

path = pathlib.Path(sys.argv[1])
path.with_name("pid").write_text(str(os.getpid()))
signal.signal(signal.SIGTERM, signal.default_int_handler)
access = lambda: Access("id", "http://onggi/w/id", "t0ken", path)
try:
    print("result:", view(access, "main", title="jar", read_only=False))
except (OnggiError, KeyboardInterrupt) as error:
    print("result:", repr(error))
"""
MODES = ("alternate_on", "keypad_cursor_flag", "keypad_flag", "mouse_any_flag", "mouse_sgr_flag")
LOOKS = ("cursor_flag", "wrap_flag")


class Stage:
    def __init__(self, directory):
        self.directory = directory
        self._arrivals = queue.Queue()
        with short_address(directory / "socket") as address:
            self._server = unix_serve(self._hold, address)
        threading.Thread(target=self._server.serve_forever).start()
        self.tmux = Tmux({"PATH": os.environ["PATH"]}, 100, 10)
        self.tmux.start([sys.executable, "-c", PROGRAM, directory / "socket"])

    def _hold(self, connection):
        self._arrivals.put(connection)
        connection.recv_events_thread.join()

    def arrival(self):
        return self._arrivals.get(timeout=60)

    def attach(self, output=b""):
        connection = self.arrival()
        connection.send(json.dumps({"type": "size", "cols": 100, "rows": 9}))
        connection.send(b"\x1bc" + output + b"attached")
        assert json.loads(connection.recv(60)) == {"type": "resize", "cols": 100, "rows": 9}
        self.tmux.wait_until(
            lambda: "attached" in (text := self.tmux.text()) and "lost" not in text
        )
        return connection

    def close(self):
        self.tmux.close()
        self._server.shutdown()


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    yield stage
    stage.close()


def input_until(connection, end):
    data = b""
    while not data.endswith(end):
        data += connection.recv(60)
    return data


ENDINGS = {
    "None": lambda stage, _: stage.tmux.send(b"\x1b[100;5u"),
    "5": lambda _, connection: connection.send('{"type": "exit", "code": 5}'),
    "OnggiError": lambda _, connection: connection.close(4004, "the workspace was deleted"),
    "KeyboardInterrupt": lambda stage, _: os.kill(
        int((stage.directory / "pid").read_text()), signal.SIGTERM
    ),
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
    assert connection.request.path == "/w/id/v1/terminal/main?readOnly=false"
    assert connection.request.headers["Authorization"] == "Bearer t0ken"
    assert "Sec-WebSocket-Extensions" not in connection.request.headers
    stage.tmux.press("Escape")
    assert connection.recv(60) == b"\x1b"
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
    connection.send(b"\x1b]2;retitled\a\x7f and well")
    connection.send('{"type": "exit", "code": -4000}')
    stage.tmux.wait_for("attached and well\nresult: 1")
    assert "retitled" not in stage.tmux("display-message", "-p", "#{pane_title}")


def test_ctrl_d_leaves_while_the_output_asks_for_endless_work(stage):
    stage.attach().send(b"a\x1b[65535b" * 400_000)
    stage.tmux.wait_for("aaaa")
    stage.tmux.press("C-d")
    stage.tmux.wait_for("result: None")
