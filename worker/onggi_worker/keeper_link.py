"""Messages between the keeper and the worker. Each packet is a JSON object, with descriptors.

The worker sends:
    spawn    Start a session. It comes with the PTY's master and slave, and the journal.
    keep     Hold a session that has already ended. It comes with the journal.
    release  Close a session's terminal.
    forget   Drop a session.
    sample   Do nothing but wake up, and so sample the count of OOM kills.
    resume   Read `PID`s from this pipe, and continue them in reverse order when it closes.
    calls    Write to this pipe a line for each thread of a process: its id and its system call.

The keeper sends:
    session  A session that exists, with its journal, and its master if that is still open.
    ready    That was the last existing session.
    started  A `spawn` succeeded.
    refused  A `spawn` failed.
    ended    A session's program exited.
"""

import json
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any

MAX_PACKET_BYTES = 160 * 2**10
PID = struct.Struct("=i")


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="surrogatepass")


def send(link: socket.socket, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(link, [encode(message)], descriptors)


def receive(link: socket.socket) -> tuple[dict[str, Any], list[int]]:
    packet, descriptors, _, _ = socket.recv_fds(link, MAX_PACKET_BYTES, 3)
    if not packet:
        raise ConnectionResetError("the link is closed")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return json.loads(packet), descriptors
