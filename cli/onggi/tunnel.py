"""ssh's ProxyCommand: copies stdin and stdout to and from a workspace's `/ssh` WebSocket.

Every ssh connection starts one, so it imports as little as it can. Its settings come in the
environment, where other users cannot read the token.
"""

import contextlib
import json
import os
import socket
import sys
import threading

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from onggi.output import printable

_FRAME_BYTES = 256 << 10
_WAKE_SECONDS = 600  # the handshake waits for a hibernated workspace


def _connect(url: str, token: str, unix_socket: str | None) -> ClientConnection:
    peer = context = None
    if unix_socket:
        # The whole path may not fit in a socket address.
        directory, name = os.path.split(unix_socket)
        os.chdir(directory)
        peer = socket.socket(socket.AF_UNIX)
        peer.connect(name)
    if url.startswith("wss:"):
        import httpx

        context = httpx.create_ssl_context()  # trust whom the API client trusts
    return connect(
        url,
        sock=peer,
        unix=peer is not None,
        ssl=context,
        additional_headers={"Authorization": f"Bearer {token}"},
        compression=None,
        open_timeout=_WAKE_SECONDS,
        ping_interval=None,  # ssh has keepalives of its own
        close_timeout=1,
    )


def _send(connection: ClientConnection) -> None:
    with contextlib.suppress(ConnectionClosed, OSError):
        while data := os.read(0, _FRAME_BYTES):
            connection.send(data)
    connection.close()


def _receive(connection: ClientConnection) -> None:
    with contextlib.suppress(BrokenPipeError), open(1, "wb") as output:
        for data in connection:
            if isinstance(data, bytes):
                output.write(data)
                output.flush()


def _reason(refusal: InvalidStatus) -> str:
    try:
        return str(json.loads(refusal.response.body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"the server answered with HTTP status {refusal.response.status_code}"


def main() -> None:
    try:
        with _connect(**json.loads(os.environ["ONGGI_TUNNEL"])) as connection:
            threading.Thread(target=_send, args=[connection], daemon=True).start()
            _receive(connection)
    except InvalidStatus as refusal:
        sys.exit(printable(f"Cannot reach the workspace: {_reason(refusal)}"))
    except ConnectionClosed:
        sys.exit("The connection to the workspace was lost. Run the command again.")
    except (OSError, WebSocketException) as error:
        sys.exit(printable(f"Cannot reach the workspace: {error}. Try `onggi doctor`."))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
