"""The viewer in tmux, with a server whose every frame the test writes."""

import json
import os
import queue
import sys
import threading

from websockets.sync.server import unix_serve

from onggi_common.channel.socket_paths import short_address
from tests.support.tmux import Tmux

PROGRAM = """
import os, pathlib, signal, sys, time
from types import SimpleNamespace
from onggi.connection.access import Access
from onggi.state.config import Keys
from onggi.errors import OnggiError
from onggi.api.models import Session
from onggi.terminal.attachment import Attachment
from onggi.terminal.viewer import view

path, names, then = pathlib.Path(sys.argv[1]), sys.argv[2:], "2030-01-01T00:00:00Z"

class Client:
    transport = SimpleNamespace(address="http://onggi")

    def access(self, _id):
        return Access("id", "http://onggi/w/id", "t0ken", path)

    def find(self, _id):
        while path.with_name("silent").exists():
            time.sleep(0.1)
        sessions = [Session(name, True, None, False, "/", then, then) for name in names]
        return SimpleNamespace(id="id", name="jar", status="ready", role="owner", sessions=sessions)

    def allow_egress(self, _id, entry):
        with path.with_name("allowed").open("a") as allowed:
            print(entry, file=allowed)
        return ""

    def delete_session(self, _id, name):
        names.remove(name)
        path.with_name("closed").write_text(name)

def sleep_an_hour(*_, clock=time.time):
    time.time = lambda: clock() + 3600

path.with_name("pid").write_text(str(os.getpid()))
signal.signal(signal.SIGTERM, signal.default_int_handler)
signal.signal(signal.SIGUSR1, sleep_an_hour)
try:
    attachment = Attachment(Client(), Client().find("id"), read_only=False)
    print("result:", view(attachment, "main", Keys()).exit_code)
except (OnggiError, KeyboardInterrupt) as error:
    print("result:", repr(error))
"""
MODES = ("alternate_on", "keypad_cursor_flag", "keypad_flag", "mouse_any_flag", "mouse_sgr_flag")
LOOKS = ("cursor_flag", "wrap_flag")


class Stage:
    def __init__(self, directory, sessions=("main",)):
        self.directory = directory
        self._arrivals = queue.Queue()
        self.question_sockets = queue.Queue()
        self._count = 0
        with short_address(directory / "socket") as address:
            self._server = unix_serve(self._hold, address, max_queue=None)
        threading.Thread(target=self._server.serve_forever).start()
        self.tmux = Tmux({"PATH": os.environ["PATH"], "ONGGI_HOME": str(directory)}, 100, 10)
        self.tmux.start([sys.executable, "-c", PROGRAM, directory / "socket", *sessions])

    def _hold(self, connection):
        asks = connection.request.path.endswith("/v1/questions")
        (self.question_sockets if asks else self._arrivals).put(connection)
        connection.recv_events_thread.join()

    def arrival(self):
        return self._arrivals.get(timeout=60)

    def attach(self, output=b""):
        connection = self.arrival()
        self._count += 1
        connection.send(json.dumps({"type": "size", "cols": 100, "rows": 9}))
        connection.send(b"\x1bc" + output + b"%d attached" % self._count)
        connection.send(json.dumps({"type": "painted", "scrollback": True}))
        assert json.loads(connection.recv(60)) == {"type": "resize", "cols": 100, "rows": 9}
        self.tmux.wait_for(f"{self._count} attached")
        return connection

    def signal(self, number):
        os.kill(int((self.directory / "pid").read_text()), number)

    def close(self):
        self.tmux.close()
        self._server.shutdown()


def input_until(connection, end):
    data = b""
    while not data.endswith(end):
        if isinstance(frame := connection.recv(60), bytes):
            data += frame
    return data
