"""Local mirrors of real package hosts, under their own names, inside a test's network.

A sandbox reaches only the mirror. The test's own process fills that from this machine's network,
as the tests' set-up does, and keeps each file for the rest of the run.
"""

import contextlib
import hashlib
import json
import os
import urllib.error
import urllib.request
from pathlib import Path

import filelock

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
        url, accept = self.url + request.path, request.headers["Accept"] or "*/*"
        key = hashlib.sha256(f"{url} {accept}".encode()).hexdigest()
        kept = Path(os.environ["ONGGI_TEST_RUN"], f"mirrored-{key}")
        with filelock.FileLock(f"{kept}.lock"):
            if not kept.exists():
                kept.write_bytes(_fetch(url, accept))
        head, _, body = kept.read_bytes().partition(b"\n")
        return *json.loads(head), body


def _fetch(url, accept):
    asking = urllib.request.Request(url, headers={"Accept": accept})
    try:
        reply = urllib.request.urlopen(asking, timeout=120)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        kind = reply.headers["Content-Type"] or "application/octet-stream"
        return json.dumps([reply.status, {"Content-Type": kind}]).encode() + b"\n" + reply.read()


class ReadThrough(_Mirroring, HttpMock):
    pass


class SecureReadThrough(_Mirroring, HttpsMock):
    pass
