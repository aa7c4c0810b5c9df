"""python -m onggi_sidekick STATE_DIR CONTROL_FD CAPTURE_FD...

Runs outside the sandbox's network, on inherited sockets. It may be killed at any line.
"""

import asyncio
import functools
import logging
import resource
import socket
import sys
from pathlib import Path

import uvloop

from onggi_common.channel.calls import answer
from onggi_sidekick.capture import Capture
from onggi_sidekick.control import control_handlers
from onggi_sidekick.egress_log import EgressLog
from onggi_sidekick.names import Names
from onggi_sidekick.stored_policy import StoredPolicy


async def serve(state: Path, control: socket.socket, captures: list[socket.socket]) -> None:
    policy, egress_log = StoredPolicy(state), EgressLog(state)
    capture = Capture(policy, Names(state), egress_log)
    for sock in captures:
        capture.serve(sock)
    handlers = control_handlers(policy, capture.nonces, egress_log)
    # Not start_unix_server, which would unlink the socket's path on the way out.
    server = await asyncio.start_server(functools.partial(answer, handlers), sock=control)
    await server.serve_forever()


def main() -> None:
    logging.basicConfig(format="sidekick: %(message)s")
    # Each connection takes two descriptors, and the usual soft limit is 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    control, *captures = (socket.socket(fileno=int(number)) for number in sys.argv[2:])
    uvloop.run(serve(Path(sys.argv[1]), control, captures))


if __name__ == "__main__":
    main()
