"""`python -m onggi_worker.ssh FD` serves the inherited listening socket until it falls idle."""

import signal
import socket
import sys

import uvloop

from onggi_worker.ssh.server import serve

IDLE_SECONDS = 60

# An ignored signal would stay ignored in every command.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
    signal.signal(number, signal.SIG_DFL)
uvloop.run(serve(socket.socket(fileno=int(sys.argv[1])), IDLE_SECONDS))
