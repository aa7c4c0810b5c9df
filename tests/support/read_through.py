"""Local mirrors of real package hosts, under their own names, inside a test's network.

A sandbox reaches only the mirror. The test's own process fills that from this machine's package
sources, as the tests' set-up does.
"""

import contextlib
import urllib.error
import urllib.request
from typing import NamedTuple

from tests.support.mocks import HttpMock, HttpsMock


class _Mirroring:
    def __init__(self, network, name, *arguments, **options):
        self._turn = contextlib.ExitStack()
        self._turn.enter_context(network.sole_use(name))
        super().__init__(network, name, *arguments, address=network.address_of(name), **options)

    def close(self):
        with self._turn:
            super().close()

    def respond(self, request):
        if request.method != "GET":
            return 404, {}, b""
        return fetch(self.url + request.path, request.headers["Accept"] or "*/*")


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes


def fetch(url, accept="*/*"):
    asking = urllib.request.Request(url, headers={"Accept": accept})
    try:
        reply = urllib.request.urlopen(asking, timeout=120)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        kind = reply.headers["Content-Type"] or "application/octet-stream"
        return Reply(reply.status, {"Content-Type": kind}, reply.read())


class ReadThrough(_Mirroring, HttpMock):
    pass


class SecureReadThrough(_Mirroring, HttpsMock):
    pass
