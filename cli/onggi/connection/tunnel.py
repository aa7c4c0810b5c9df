"""ssh's ProxyCommand: copies stdin and stdout to and from a workspace's `/ssh` WebSocket.

Every ssh connection starts this program, so it imports as little as it can. Its settings come in
the environment, where other users cannot read the token.
"""

import asyncio
import contextlib
import json
import os
import sys

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from onggi.connection.websocket import open_socket
from onggi.errors import UsageError
from onggi.text import printable

_FRAME_BYTES = 256 << 10
_WAKE_SECONDS = 600  # The handshake waits for a hibernated workspace to wake.


def _connect(url: str, token: str, unix_socket: str | None) -> connect:
    if unix_socket:
        # The whole path may not fit in a socket address.
        directory, unix_socket = os.path.split(unix_socket)
        os.chdir(directory)
    return open_socket(
        url,
        token,
        unix_socket,
        open_timeout=_WAKE_SECONDS,
        ping_interval=None,  # ssh has keepalives of its own.
        close_timeout=1,
    )


async def _send(connection: ClientConnection) -> None:
    stdin = asyncio.StreamReader(_FRAME_BYTES)
    protocol = asyncio.StreamReaderProtocol(stdin)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    with contextlib.suppress(ConnectionClosed):
        while data := await stdin.read(_FRAME_BYTES):
            await connection.send(data)
    await connection.close()


async def _relay(opening: connect) -> None:
    async with opening as connection:
        sending = asyncio.create_task(_send(connection))
        # Blocking is safe here, as ssh always reads what its server sends.
        with contextlib.suppress(BrokenPipeError), os.fdopen(1, "wb") as stdout:
            async for data in connection:
                if isinstance(data, bytes):
                    stdout.write(data)
                    stdout.flush()
        sending.cancel()


def _reason(refusal: InvalidStatus) -> str:
    try:
        return str(json.loads(refusal.response.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"the server answered with HTTP status {refusal.response.status_code}"


def carry(url: str, token: str, unix_socket: str | None) -> None:
    try:
        asyncio.run(_relay(_connect(url, token, unix_socket)))
    except InvalidStatus as refusal:
        sys.exit(printable(f"Cannot reach the workspace: {_reason(refusal)}"))
    except ConnectionClosed:
        sys.exit("The connection to the workspace was lost. Run the command again.")
    except (OSError, UsageError, WebSocketException) as error:
        sys.exit(printable(f"Cannot reach the workspace: {error}. Try `onggi doctor`."))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    carry(**json.loads(os.environ["ONGGI_TUNNEL"]))
