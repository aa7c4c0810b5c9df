"""Restarts a pod's sidekick, and holds its ports so that nothing can take them while it is down.

The sidekick is a fork of this process with no exec, so it shares memory and starts sooner.
"""

import os
import select
import signal
import socket
import sys
from pathlib import Path

from onggi_sidekick.fence import capture_sockets, has_ipv6
from onggi_sidekick.pod import CHANNEL_PORT
from onggi_sidekick.supervisor import children


def supervise(state: Path, memory: Path, credentials: Path) -> None:
    signals = children.signal_pipe()
    try:
        captures, channel = capture_sockets(), _channel_socket()
    except OSError as error:
        sys.exit(f"The sidekick cannot take its ports: {error}. Hibernate and wake the workspace.")

    def become() -> None:
        # Import it in the child, to keep the supervisor small.
        from onggi_sidekick.pod.server import serve

        serve(state, memory, credentials, channel, captures)

    sidekick = children.RestartingChild(lambda: children.fork(become, keep=(), output=2))
    while True:
        readable = select.select([signals], [], [], sidekick.start_if_due())[0]
        if readable and signal.SIGTERM in os.read(signals, 4096):
            break
        for pid, code in children.reap():
            if pid == sidekick.pid:
                sidekick.pid = None
                print(f"The sidekick ended with status {code}.", file=sys.stderr, flush=True)
    if sidekick.pid:
        os.kill(sidekick.pid, signal.SIGKILL)
        os.waitpid(sidekick.pid, 0)


def _channel_socket() -> socket.socket:
    both = has_ipv6()
    return socket.create_server(
        ("", CHANNEL_PORT),
        family=socket.AF_INET6 if both else socket.AF_INET,
        dualstack_ipv6=both,
        backlog=socket.SOMAXCONN,
    )
