"""A network namespace with no way out, and its own /etc/hosts, for tests and their mocks."""

import contextlib
import ctypes
import itertools
import os
import subprocess

from tests.support.mocks import ResolverMock

# Not loopback, so that a sandbox can dial it as a literal. Servers under test keep it open.
OPEN_LITERAL = "203.0.113.8"

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _join(namespace):
    if _libc.setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Namespaces:
    """The network and mounts in which `argv` would run the shell script that is added to it."""

    def __init__(self, argv):
        # The holder ends with its standard input, so also when the tests are killed.
        self._holder = subprocess.Popen(
            [*argv, "sh", "-c", "echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"up\n", "these tests need root"

    def command(self, argv, cwd="/"):
        """The command line that runs `argv` in this network."""
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount"]
        return [*enter, "env", f"--chdir={cwd}", *map(os.fspath, argv)]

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

    @contextlib.contextmanager
    def owning(self, address):
        """Lets mocks listen at an address outside MOCKS."""
        add, delete = (["ip", "address", verb, address, "dev", "lo"] for verb in ("replace", "del"))
        subprocess.run(self.command(add + ["nodad"] * (":" in address)), check=True)
        try:
            yield
        finally:
            subprocess.run(self.command(delete), capture_output=True)

    def close(self):
        self._holder.communicate()


class Network(Namespaces):
    MOCKS = "127.8.0.0/16"

    def __init__(self, directory):
        self._serials = itertools.count()
        self._addresses = {}
        self._hosts = directory / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n::1 localhost\n")
        resolver = directory / "resolv.conf"
        resolver.write_text("nameserver 127.0.0.53\noptions timeout:1 attempts:1\n")
        script = (
            'ip link set lo up && mount --bind "$0" /etc/hosts && '
            'mount --bind "$1" /etc/resolv.conf && shift && exec "$@"'
        )
        super().__init__(["unshare", "--net", "--mount", "sh", "-c", script, self._hosts, resolver])

    def next_address(self):
        high, low = divmod(next(self._serials), 250)
        return f"127.8.{high}.{low + 1}"

    def sole_use(self, name):
        return contextlib.nullcontext()  # no other test process shares this network

    def address_of(self, name):
        """The address of a mock that may come and go. In the hosts file, a first entry stays."""
        return self._addresses.setdefault(name, self.next_address())

    def add_host(self, name, address):
        with self._hosts.open("a") as hosts:
            hosts.write(f"{address} {name}\n")

    def resolver(self):
        """A context, whose `was_asked(label)` tells what reached this network's DNS server."""
        return ResolverMock(self)
