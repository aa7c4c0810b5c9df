"""The echo probe: how long a typed character takes to come back to the user's terminal."""

import os
import select
import shlex
import time

from benchmarks.measuring import Terminal

READY = "ready-for-keys"
# The session's terminal does the echoing. Each key is erased again, so the screen never scrolls.
ECHOING = ["sh", "-c", f"echo {READY}; exec cat >/dev/null"]
_KEY, _ERASE = "¤".encode(), b"\x15"  # in no escape sequence, and not in the overlay's bar
_QUIET_SECONDS = 0.004


def through_overlay(laptop, workspace, session):
    """A viewer of a session that runs `ECHOING`."""
    return _ready(Terminal(laptop, [laptop.program, "attach", workspace, session]))


def through_tmux(laptop, tmux):
    """The baseline. `tmux` is the box's command line for a private server."""
    script = shlex.join([*tmux, "new", *ECHOING])
    return _ready(Terminal(laptop, ["ssh", "-t", "kiln", script]))


def echo(terminal):
    """Milliseconds from one key to its echo."""
    began = time.perf_counter()
    terminal.type(_KEY)
    terminal.wait_for(_KEY)
    elapsed = time.perf_counter() - began
    terminal.type(_ERASE)
    select.select([terminal.master], [], [], 1)
    _drain(terminal, _QUIET_SECONDS)
    return elapsed * 1000


def _ready(terminal):
    terminal.wait_for(READY.encode())
    _drain(terminal, 0.2)
    return terminal


def _drain(terminal, quiet_seconds):
    while select.select([terminal.master], [], [], quiet_seconds)[0]:
        os.read(terminal.master, 1 << 16)
