"""A TCP relay in front of one of the test's own servers, which can be cut and mended."""

import contextlib
import select
import socket

from tests.support.mocks import TcpMock


class Relay(TcpMock):
    def __init__(self, network, upstream, address=None):
        self._network, self._upstream = network, upstream
        self._is_cut = False
        self.broken = 0  # connections that a cut has ended or turned away
        super().__init__(network, address=address, script=self._carry)

    @contextlib.contextmanager
    def cut(self):
        self._is_cut = True
        try:
            yield
        finally:
            self._is_cut = False

    def _carry(self, near):
        with self._network.entered():
            far = socket.socket()
        with far, contextlib.suppress(OSError):
            far.connect(self._upstream)
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                ready, _, _ = select.select(list(other), [], [], 0.2)
                # Looked at after the wait, so a cut also loses the answer to what was done.
                if self._is_cut:
                    self.broken += 1
                    return
                for end in ready:
                    if not (data := end.recv(2**18)):
                        return
                    other[end].sendall(data)
