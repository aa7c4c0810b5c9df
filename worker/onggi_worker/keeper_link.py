"""Messages between the keeper and the worker: one JSON object a packet, with descriptors.

To the keeper: `spawn` (with the PTY's master and slave, and the journal), `release`, `forget`,
`keep` (an ended session and its journal), `sample`, which only wakes it, `resume` (with a pipe of
`PID`s, whose processes are continued in reverse order when it closes), and `calls` (with a pipe, on
which it answers with a line for each thread of a process: its id and its system call).
To the worker: `session` (with the journal, and the master while it is held), `ready`, `started`,
`refused`, `ended`.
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
