"""python -m onggi_sidekick STATE_DIR MEMORY_DIR CONTROL_FD CAPTURE_FD...

Runs outside the sandbox's network, on inherited sockets. It may be killed at any line.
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
    # Not start_unix_server, which would unlink the socket's path on the way out.
    server = await asyncio.start_server(start_capturing(state, memory, captures), sock=control)
    await server.serve_forever()


def main() -> None:
    prepare_process()
    control, *captures = (socket.socket(fileno=int(number)) for number in sys.argv[3:])
    uvloop.run(serve(Path(sys.argv[1]), Path(sys.argv[2]), control, captures))


if __name__ == "__main__":
    main()
