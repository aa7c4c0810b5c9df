"""The sidekick of a local workspace.

The supervisor runs it as `python -m onggi_sidekick STATE_DIR MEMORY_DIR CONTROL_FD CAPTURE_FD...`,
outside the sandbox's network and on inherited sockets. It must tolerate being killed at any point.
"""

import asyncio
import socket
import sys
from pathlib import Path

import uvloop

from onggi_sidekick.startup import prepare_process, start_capturing


async def serve(
    state: Path, memory: Path, control: socket.socket, captures: list[socket.socket]
) -> None:
    # `start_unix_server` would unlink the socket's path when the server closes.
    server = await asyncio.start_server(start_capturing(state, memory, captures), sock=control)
    await server.serve_forever()


def main() -> None:
    prepare_process()
    control, *captures = (socket.socket(fileno=int(number)) for number in sys.argv[3:])
    uvloop.run(serve(Path(sys.argv[1]), Path(sys.argv[2]), control, captures))


if __name__ == "__main__":
    main()
