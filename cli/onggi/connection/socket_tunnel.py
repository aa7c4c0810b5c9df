"""ssh's ProxyCommand for a server behind a Unix socket: the embedded controller, or a box's.

Like `tunnel.py`, it copies stdin and stdout to and from a workspace's `/ssh` WebSocket (RFC 6455).
Every ssh connection waits for it to start, and importing asyncio and websockets takes longer than
all the rest of the connection. So it is a script for `python -IS` that uses only built-in modules.

A WebSocket's key and mask are random in order to foil proxies and caches. Neither can stand on a
Unix socket, so both are constant here.
"""

import _socket
import _thread
import fcntl
import io
import os
import sys
import time

_FRAME_BYTES = 256 << 10
_LINE_BYTES = 8 << 10
_WAKE_SECONDS = 600  # The handshake waits for a hibernated workspace to wake.
_CLOSE_SECONDS = 1
_CONTINUATION, _BINARY, _CLOSE, _PING, _PONG = 0, 2, 8, 9, 10
_FINAL = _MASKED = 0x80
_NORMAL = (1000).to_bytes(2)
_CLEAN_ENDS = (b"", _NORMAL, (1001).to_bytes(2))


class _Tunnel:
    def __init__(self, path: str) -> None:
        # The whole path may not fit in a socket address.
        os.chdir(os.path.dirname(path))
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._socket.connect(os.path.basename(path))
        self._incoming = io.BufferedReader(io.FileIO(self._socket.fileno(), closefd=False))
        self._sending = _thread.allocate_lock()
        self.input_ended = False

    def open(self, target: str, token: str) -> str | None:
        """Makes the handshake, and gives the reason if the server refuses it."""
        self._socket.sendall(
            f"GET {target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        self._socket.settimeout(_WAKE_SECONDS)
        self._socket.recv(1, _socket.MSG_PEEK)
        self._socket.settimeout(None)
        status, length = self._incoming.readline(_LINE_BYTES)[9:12], 0
        while line := self._incoming.readline(_LINE_BYTES).strip():
            name, _, value = line.partition(b":")
            if name.lower() == b"content-length" and value.strip().isdigit():
                length = min(int(value), _FRAME_BYTES)
        if not status.isdigit():
            raise ConnectionError("the server gave no answer")
        return None if status == b"101" else _reason(int(status), self._incoming.read(length))

    def send_input(self) -> None:
        try:
            while data := os.read(0, _FRAME_BYTES):
                self._send(_BINARY, data)
            self.input_ended = True
            self._send(_CLOSE, _NORMAL)
            time.sleep(_CLOSE_SECONDS)
            self._socket.shutdown(_socket.SHUT_RDWR)
        except OSError:
            pass  # The receiving side finds out why.

    def receive(self) -> bool:
        """Copies to stdout until the end, and tells whether that was a clean one."""
        try:
            while True:
                first, length = self._read(2)
                if length >= 126:
                    length = int.from_bytes(self._read(2 if length == 126 else 8))
                kind = first & 0x0F
                if kind in (_BINARY, _CONTINUATION):
                    if not self._pass_on(length):
                        return True
                elif kind == _CLOSE and length < 126:
                    return self._read(length)[:2] in _CLEAN_ENDS
                elif kind == _PING and length < 126:
                    # Another thread answers, as this one must keep reading while a send blocks.
                    _thread.start_new_thread(self._answer, (self._read(length),))
                else:
                    return False
        except OSError:
            return False

    def _pass_on(self, length: int) -> bool:
        """Gives False if ssh has gone. Blocking is safe, as ssh always reads from its server."""
        for start in range(0, length, _FRAME_BYTES):
            rest = memoryview(self._read(min(length - start, _FRAME_BYTES)))
            try:
                while rest:
                    rest = rest[os.write(1, rest) :]
            except BrokenPipeError:
                return False
        return True

    def _answer(self, ping: bytes) -> None:
        try:  # noqa: SIM105, as contextlib is slow to load
            self._send(_PONG, ping)
        except OSError:
            pass

    def _read(self, count: int) -> bytes:
        if len(data := self._incoming.read(count)) < count:
            raise ConnectionError
        return data

    def _send(self, kind: int, data: bytes) -> None:
        if len(data) < 126:
            length = bytes([_MASKED | len(data)])
        elif len(data) < 1 << 16:
            length = bytes([_MASKED | 126]) + len(data).to_bytes(2)
        else:
            length = bytes([_MASKED | 127]) + len(data).to_bytes(8)
        with self._sending:
            self._socket.sendall(bytes([_FINAL | kind]) + length + bytes(4) + data)


def _reason(status: int, body: bytes) -> str:
    import json

    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return f"the server answered with HTTP status {status}"


def _widen_pipes() -> None:
    """Lets ssh's pipes hold a whole frame. At 64 KiB, a large sync takes a quarter longer."""
    if sys.platform == "linux":
        try:
            for pipe in (0, 1):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _FRAME_BYTES)
        except OSError:
            pass  # The user has reached their quota of pipe memory, or ssh gave us a socket.


def _carry(path: str, target: str, token: str) -> str | None:
    """Gives what went wrong, if anything did."""
    try:
        tunnel = _Tunnel(path)
        refusal = tunnel.open(target, token)
    except OSError as error:
        refusal = f"{error}. Try `onggi doctor`."
    if refusal is not None:
        return f"Cannot reach the workspace: {refusal}"
    _widen_pipes()
    _thread.start_new_thread(tunnel.send_input, ())
    if tunnel.receive() or tunnel.input_ended:
        return None
    return "The connection to the workspace was lost. Run the command again."


if __name__ == "__main__":
    try:
        names = ("SOCKET", "TARGET", "TOKEN")
        failure = _carry(*(os.environ[f"ONGGI_TUNNEL_{name}"] for name in names))
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(failure and "".join(c if c.isprintable() else ascii(c)[1:-1] for c in failure))
