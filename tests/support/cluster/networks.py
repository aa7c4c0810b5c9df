"""Where laptops and mocks run when the server is in a cluster."""

import contextlib
import itertools
import os
import socket
from types import SimpleNamespace

import dns.message
import dns.query
import filelock

from tests.support.network import Namespaces
from tests.support.waiting import eventually

NODE_IP = "10.200.0.1"


class NodeNetwork(Namespaces):
    """The test cluster's own namespace: pods and Services are in reach, and nothing outside is.

    Several test processes share it, so each takes a block of addresses for its mocks.
    """

    MOCKS = "10.208.0.0/16"

    def __init__(self, script, state):
        super().__init__([script, "exec"])
        self._hosts, self._queries = state / "hosts", state / "log/coredns.log"
        self._serials = itertools.count(1)
        with self.entered():
            self._claim = socket.socket(socket.AF_UNIX)
        self._block = next(f"10.208.{n}." for n in range(256) if self._take(n))
        self._edit_hosts(lambda address, _: not address.startswith(self._block))

    def _take(self, block):
        """An abstract socket's name is a lock that no killed process leaves behind."""
        with contextlib.suppress(OSError):
            self._claim.bind(f"\0onggi-mocks-{block}")
            return True
        return False

    def next_address(self):
        return f"{self._block}{next(self._serials)}"

    def address_of(self, name):
        return self.next_address()

    def add_host(self, name, address):
        self._edit_hosts(lambda _, other: other != name, f"{address} {name}\n")
        eventually(lambda: address in self._resolve(name))

    def sole_use(self, name):
        """A context for a mock whose name other test processes use too. They take turns."""
        return filelock.FileLock(self._hosts.with_name(f"{name}.lock"))

    def _edit_hosts(self, keep, added=""):
        with filelock.FileLock(self._hosts.with_suffix(".lock")):
            lines = self._hosts.read_text().splitlines(keepends=True)
            draft = self._hosts.with_suffix(".draft")
            draft.write_text("".join(line for line in lines if keep(*line.split())) + added)
            draft.replace(self._hosts)

    def _resolve(self, name):
        with self.entered():
            reply = dns.query.tcp(dns.message.make_query(name, "A"), NODE_IP)
        return [record.address for records in reply.answer for record in records]

    @contextlib.contextmanager
    def resolver(self):
        """A context, whose `was_asked(label)` tells what reached the cluster's DNS server."""
        start = self._queries.stat().st_size
        yield SimpleNamespace(
            was_asked=lambda label: f" IN {label}.".encode() in self._queries.read_bytes()[start:]
        )

    def close(self):
        self._claim.close()
        super().close()


class HostNetwork:
    """The machine's own, from which a cluster that the user named is reached. It has no mocks."""

    def command(self, argv, cwd="/"):
        return ["env", f"--chdir={cwd}", *map(os.fspath, argv)]

    def close(self):
        pass
