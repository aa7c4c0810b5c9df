"""A network namespace with no way out, and its own /etc/hosts, for tests and their mocks."""

import contextlib
import ctypes
import os
import subprocess

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _join(namespace):
    if _libc.setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Network:
    def __init__(self, directory):
        self._hosts = directory / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n::1 localhost\n")
        resolver = directory / "resolv.conf"
        resolver.write_text("nameserver 127.0.0.53\noptions timeout:1 attempts:1\n")
        script = (
            'ip link set lo up && mount --bind "$0" /etc/hosts && '
            'mount --bind "$1" /etc/resolv.conf && echo up && exec cat'
        )
        # The holder ends with its standard input, so also when the tests are killed.
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script, self._hosts, resolver],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"up\n", "these tests need root"

    def command(self, argv, cwd="/"):
        """The command line that runs `argv` in this network."""
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount"]
        return [*enter, "env", f"--chdir={cwd}", *map(os.fspath, argv)]

    def add_host(self, name, address):
        with self._hosts.open("a") as hosts:
            hosts.write(f"{address} {name}\n")

    @contextlib.contextmanager
    def entered(self):
        """Sockets that this thread makes inside the block belong to this network for good."""
        with (
            open("/proc/thread-self/ns/net") as outside,
            open(f"/proc/{self._holder.pid}/ns/net") as inside,
        ):
            _join(inside)
            try:
                yield
            finally:
                _join(outside)

    def close(self):
        self._holder.communicate()
