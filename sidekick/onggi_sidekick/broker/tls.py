"""TLS over a plain socket, which reads only on demand.

We do not use the event loop's TLS, because it cannot start from a ClientHello that was already
read, and it buffers half a megabyte for each end.
"""

import asyncio
import contextlib
import socket
import ssl

READ_BYTES = 2**15


class TlsStream:
    def __init__(
        self,
        sock: socket.socket,
        context: ssl.SSLContext,
        *,
        server: str | None = None,
        received: bytes = b"",
    ) -> None:
        """With `server`, acts as that host's client. Otherwise acts as a server.

        `received` holds the bytes that were already read from the socket.
        """
        self.socket = sock
        self._loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(received)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server is None, server)
        self._sending = asyncio.Lock()

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return
            except ssl.SSLWantReadError:
                pass
            finally:
                await self._flush()  # After a failure, this sends the alert.
            if not await self._fill():
                raise ConnectionResetError("closed during the TLS handshake")

    def protocol(self) -> str | None:
        """Returns what the handshake agreed on by ALPN."""
        return self._tls.selected_alpn_protocol()

    async def read(self) -> bytes:
        """Returns b"" at the end, even without a close_notify, which many servers omit."""
        data = b""
        while True:
            try:
                while more := self._tls.read(READ_BYTES):
                    data += more
                return data
            except ssl.SSLZeroReturnError:
                return data
            except ssl.SSLWantReadError:
                if data:
                    return data
            if self._outgoing.pending and not self._sending.locked():
                await self._flush()  # Send the reply to a key update.
            if not await self._fill():
                return b""

    async def write(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    async def end(self) -> None:
        with contextlib.suppress(ssl.SSLError):  # We do not wait for the peer's close_notify.
            self._tls.unwrap()
        await self._flush()

    async def _fill(self) -> int:
        return self._incoming.write(await self._loop.sock_recv(self.socket, READ_BYTES))

    async def _flush(self) -> None:
        async with self._sending:
            while self._outgoing.pending:
                await self._loop.sock_sendall(self.socket, self._outgoing.read())
