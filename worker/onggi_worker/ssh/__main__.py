"""`python -m onggi_worker.ssh FD` serves the inherited listening socket until it falls idle."""

import ctypes.util
import signal
import socket
import sys

import uvloop

IDLE_SECONDS = 60

# A connection waits while we start, and half of that time would go to optional parts of asyncssh
# that we do not need: X.509, and two libraries that it looks for by running a compiler and a
# linker.
sys.modules["asyncssh.crypto.x509"] = None  # type: ignore[assignment]
ctypes.util.find_library = lambda name: None

from onggi_worker.ssh.server import serve  # noqa: E402

# Reset these, since every command would inherit an ignored signal.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
    signal.signal(number, signal.SIG_DFL)
uvloop.run(serve(socket.socket(fileno=int(sys.argv[1])), IDLE_SECONDS))
