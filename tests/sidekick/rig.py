"""A real fence and a real sidekick, with no sandbox: one thread lives in the fenced network."""

import asyncio
import contextlib
import ctypes
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dns.message

from onggi_common.channel.calls import Channel
from onggi_common.channel.socket_paths import short_address
from onggi_sidekick.fence import SIDEKICK_ADDRESS, raise_local_fence
from tests.support.network import CLONE_NEWNET


def settings(allowed=(), denied=(), default=True, git=(), internal=(), ports=(), networks=()):
    return {
        "policy": {"denyByDefault": default, "allowed": [*allowed], "denied": [*denied]},
        "gitHosts": [*git],
        "internal": [*internal],
        "closed": {"localPorts": [*ports], "networks": [*networks]},
    }


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(2**20), b""))


def _enter_new_fence(ipv6):
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    if not ipv6:
        Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")
    return raise_local_fence()


class Rig:
    def __init__(self, network, directory, ipv6=True):
        self.state, self.memory = directory / "state", directory / "memory"
        self.state.mkdir()
        self.memory.mkdir()
        self._network = network
        self._errors = directory / "errors"
        self._control_path = directory / "control"
        self._sockets = contextlib.ExitStack()
        self._inside = ThreadPoolExecutor(1)
        self.captures = self._inside.submit(_enter_new_fence, ipv6).result()
        self._control = socket.socket(socket.AF_UNIX)
        with short_address(self._control_path) as address:
            self._control.bind(address)
        self._control.listen()
        self.start()

    def start(self):
        numbers = [sock.fileno() for sock in (self._control, *self.captures)]
        argv = [sys.executable, "-m", "onggi_sidekick", self.state, self.memory, *map(str, numbers)]
        with self._errors.open("a") as errors:
            self.process = subprocess.Popen(
                self._network.command(argv), pass_fds=numbers, stderr=errors
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._sockets.close()
        self._inside.shutdown()
        for sock in (self._control, *self.captures):
            sock.close()
        assert self.take_errors() == ""

    def take_errors(self):
        errors = self._errors.read_text()
        self._errors.write_text("")
        return errors

    def call(self, operation, **arguments):
        async def call(address):
            with contextlib.closing(Channel(*await asyncio.open_unix_connection(address))) as link:
                return await link.call(operation, arguments)

        with short_address(self._control_path) as address:
            return asyncio.run(call(address))

    def configure(self, *allowed, internal=("127.8.0.0/16",), **rest):
        self.call("configure", **settings(allowed, internal=internal, **rest))

    def log(self):
        entries = self.call("log", limit=5000)["entries"]
        return [(entry["host"], entry["port"], entry["reason"]) for entry in entries]

    def socket(self, address="0.0.0.0", kind=socket.SOCK_STREAM, protocol=0):
        """A socket inside the fence, of the family of `address`."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        sock = self._inside.submit(socket.socket, family, kind, protocol).result()
        sock.settimeout(60)
        return self._sockets.enter_context(sock)

    def spawn(self, argv):
        """A program inside the fence, whose output is piped."""
        return self._inside.submit(subprocess.Popen, argv, stdout=subprocess.PIPE).result()

    def closing(self, sock):
        return self._sockets.enter_context(sock)

    def look_up(self, name, resolver=SIDEKICK_ADDRESS):
        with self.socket(resolver, socket.SOCK_DGRAM) as sock:
            sock.connect((resolver, 53))
            sock.send(dns.message.make_query(name, "A").to_wire())
            return dns.message.from_wire(sock.recv(512)).answer[0][0].address

    def connect(self, host, port):
        address = self.look_up(host) if host.endswith(".test") else host
        sock = self.socket(address)
        sock.connect((address, port))
        return sock

    def get(self, host, port=80):
        with self.connect(host, port) as sock:
            sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return read_all(sock).decode()
