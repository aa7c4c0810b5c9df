"""A real keeper and worker in a PID namespace of their own, and a blocking client for them."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from onggi_common.channel.calls import VERSION, CallError
from onggi_common.channel.framing import encode
from onggi_common.channel.socket_paths import short_address
from onggi_common.screen.emulator import Screen
from onggi_common.screen.sizes import Size
from tests.support.waiting import eventually


def children(pid):
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants(pid):
    try:
        return [each for child in children(pid) for each in (child, *descendants(child))]
    except (FileNotFoundError, ProcessLookupError):  # It has just gone.
        return []


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        with short_address(path) as address:
            self.socket.connect(address)
        self.socket.settimeout(60)
        self._file = self.socket.makefile("rb")

    def send(self, item):
        self.socket.sendall(encode(item))

    def receive(self):
        if not (header := self._file.read(5)):
            return None
        kind, length = struct.unpack("!BI", header)
        payload = self._file.read(length)
        return json.loads(payload) if kind else payload

    def request(self, operation, **arguments):
        self.send({"version": VERSION, "operation": operation, "arguments": arguments})

    def result(self):
        reply = self.receive()
        if "error" in reply:
            raise CallError(reply["error"], reply["message"])
        return reply["result"]

    def close(self):
        self._file.close()
        self.socket.close()


class Watcher(Connection):
    """Shows an attach stream on a screen."""

    screen = None
    received = 0
    last_message = None

    def step(self):
        match self.receive():
            case bytes(output):
                self.screen.feed(output)
                self.received += len(output)
            case {"type": "size", "cols": cols, "rows": rows}:
                self.screen = Screen(Size(cols, rows))
            case message:
                assert message, f"the stream ended on: {self.screen.text()}"
                self.last_message = message

    def until(self, text):
        try:
            while not self.screen or text not in self.screen.text():
                self.step()
        except TimeoutError as error:
            error.add_note(f"the screen:\n{self.screen and self.screen.text()}")
            raise
        return self.screen.text()

    def end(self):
        while not self.last_message:
            self.step()
        return self.last_message

    def resize(self, cols, rows):
        self.send({"type": "resize", "cols": cols, "rows": rows})


class Sandbox:
    def __init__(self, directory, network):
        self.home = directory / "home"
        self.home.mkdir()
        self.path, self.ssh_path = directory / "worker.sock", directory / "ssh.sock"
        self._connections = []
        listeners = [socket.socket(socket.AF_UNIX) for _ in range(2)]
        for listener, path in zip(listeners, (self.path, self.ssh_path), strict=True):
            with short_address(path) as address:
                listener.bind(address)
            listener.listen()
        descriptors = [each.fileno() for each in listeners]
        namespace = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        keeper = [sys.executable, "-I", "-m", "onggi_worker.keeper", *map(str, descriptors)]
        environment = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash"}
        self.process = subprocess.Popen(
            network.command(namespace + keeper),
            env=environment | {"LANG": "C.UTF-8", "ONLY_FOR_THE_WORKER": "1"},
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
        )
        for listener in listeners:
            listener.close()
        self.keeper = eventually(lambda: children(self.process.pid))[0]

    def open(self, operation, kind=Connection, **arguments):
        self._connections.append(connection := kind(self.path))
        connection.request(operation, **arguments)
        return connection

    def call(self, operation, **arguments):
        connection = self.open(operation, **arguments)
        try:
            return connection.result()
        finally:
            connection.close()

    def create(self, name, command, cwd=".", cols=80, rows=24):
        if isinstance(command, str):
            command = ["bash", "-c", command]
        return self.call(
            "create_session", name=name, cwd=cwd, command=command, cols=cols, rows=rows
        )

    def attach(self, name, read_only=False, exclusive=False):
        watcher = self.open("attach", Watcher, name=name, readOnly=read_only, exclusive=exclusive)
        watcher.result()
        return watcher

    def run(self, name, command, **options):
        """Gives the exit status and the text on the screen."""
        self.create(name, command, **options)
        watcher = self.attach(name)
        return watcher.end()["code"], watcher.screen.text()

    def status(self, name):
        return {each["name"]: each for each in self.call("sessions")["sessions"]}.get(name)

    def pid_of(self, module):
        for pid in children(self.keeper):
            if module.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
        return None

    def kill_worker(self):
        os.kill(worker := self.pid_of("onggi_worker"), signal.SIGKILL)
        eventually(lambda: not Path(f"/proc/{worker}").exists())

    def close(self):
        for connection in self._connections:
            connection.close()
        if self.process.poll() is None:
            os.kill(self.keeper, signal.SIGTERM)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()  # This ends a keeper that is stuck, and all that it runs.
