"""The real SSH server behind a stand-in for the gateway, with a folder for a sandbox's home."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import unix_serve

from onggi.connection.access import Access
from onggi_common.channel.socket_paths import short_address

TOKEN = "made-up-token"
_IMPATIENT = """
import socket, sys, uvloop
from onggi_worker.ssh.server import serve
uvloop.run(serve(socket.socket(fileno=int(sys.argv[1])), 0.3))
"""


class SshServer:
    def __init__(self, folder, impatient=False, tls=None):
        self.home = folder / "home"
        self.programs = folder / "programs"  # first on the PATH of remote commands
        self.home.mkdir()
        self.programs.mkdir()
        self.bytes_up = self.bytes_down = 0
        self.paths = []
        self._socket = folder / "ssh.sock"
        self._listener = _listen(self._socket)
        self._program = ["-c", _IMPATIENT] if impatient else ["-m", "onggi_worker.ssh"]

        awkward = folder / ('it\'s a "long" 100%h path ' * 5) / "gateway.sock"
        awkward.parent.mkdir()
        self._gateway = unix_serve(
            self._relay,
            sock=_listen(awkward),
            process_request=self._authorise,
            compression=None,
            ssl=tls,
        )
        threading.Thread(target=self._gateway.serve_forever, daemon=True).start()
        self.access = Access("id", f"http{'s' if tls else ''}://onggi.test/w/id", TOKEN, awkward)
        if not impatient:
            self.start()

    def start(self):
        descriptor = self._listener.fileno()
        self.process = subprocess.Popen(
            [sys.executable, "-I", *self._program, str(descriptor)],
            pass_fds=[descriptor],
            cwd=self.home,
            env={
                "HOME": str(self.home),
                "LANG": "C.UTF-8",
                "PATH": f"{self.programs}:{os.environ['PATH']}",
                "SHELL": "/bin/bash",
                "WORKER_ONLY": "1",
            },
        )

    def connect(self):
        peer = socket.socket(socket.AF_UNIX)
        with short_address(self._socket) as address:
            peer.connect(address)
        return peer

    def close(self):
        self.process.terminate()
        self.process.wait()
        self._gateway.shutdown()
        self._listener.close()

    def _authorise(self, connection, request):
        self.paths.append(request.path)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return connection.respond(401, json.dumps({"message": "Wrong \x1b[31mtoken"}))
        return None

    def _relay(self, connection):
        def down():
            with contextlib.suppress(ConnectionClosed, OSError):
                while data := peer.recv(1 << 20):
                    self.bytes_down += len(data)
                    connection.send(data)
            connection.close()

        with self.connect() as peer:
            threading.Thread(target=down, daemon=True).start()
            with contextlib.suppress(ConnectionClosed, OSError):
                for data in connection:
                    self.bytes_up += len(data)
                    peer.sendall(data)
            peer.shutdown(socket.SHUT_RDWR)


def _listen(path):
    listener = socket.socket(socket.AF_UNIX)
    with short_address(path) as address:
        listener.bind(address)
    listener.listen()
    return listener
