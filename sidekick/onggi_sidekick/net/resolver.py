"""Resolves exactly the name that the policy judged.

Without a final dot, the system resolver would also try the name under each search domain, and in a
cluster `example.com` could become the Service `example` in the namespace `com`. With the dot, the
resolver no longer finds the name in /etc/hosts, so we read that file ourselves.
"""

import contextlib
import socket
from ipaddress import ip_address
from pathlib import Path

from onggi_sidekick.policy.hosts import Address, normal_address


def resolve(name: str) -> list[Address]:
    """Returns the name's addresses. It blocks, and raises OSError if the name is unknown."""
    if listed := _in_hosts_file(name):
        return listed
    found = socket.getaddrinfo(f"{name}.".encode(), None, socket.AF_UNSPEC, socket.SOCK_STREAM)
    return [normal_address(ip_address(each[4][0])) for each in found]


def _in_hosts_file(name: str) -> list[Address]:
    try:
        text = Path("/etc/hosts").read_text("latin-1").lower()
    except OSError:
        return []
    addresses = []
    for line in text.split("\n") if name in text else ():
        fields = line.partition("#")[0].split()
        if name in fields[1:]:
            with contextlib.suppress(ValueError):
                addresses.append(normal_address(ip_address(fields[0])))
    return addresses
