"""Finds work that uses no CPU: commands that wait for something other than their user.

We find terminals through their processes, so those of SSH and tmux count like our own tabs.
"""

import functools
import os
import termios
from collections.abc import Iterator, Mapping

from onggi_worker.activity.jobs import Jobs
from onggi_worker.activity.processes import SHELLS, Process

_SSH_SERVER, _RUNNER = "onggi_worker.ssh", "onggi_worker.runs"
_STOPPED_OR_ENDED = "TtZX"
_FIRST_PTY_MAJOR = 136


def waiting_work(
    processes: Mapping[int, Process], ours: Mapping[int, str], jobs: Jobs
) -> Iterator[str]:
    """Yields a description of each. `ours` maps the pids of our own programs to their modules."""
    wants_input = functools.cache(_wants_input)
    for each in processes.values():
        if ours.get(each.pid) == _RUNNER:
            yield "a run"
        elif each.pid in ours or each.state in _STOPPED_OR_ENDED:
            continue
        elif (
            each.sleeps()
            or (each.in_foreground and not wants_input(each.terminal))
            or _is_tool(each, processes.get(each.parent))
        ):
            yield f"the command {each.name}"
        elif ours.get(each.parent) == _SSH_SERVER and not each.terminal:
            yield f"{each.name}, run over SSH"
        elif jobs.includes(each):
            yield f"the command {each.name}"


def _is_tool(process: Process, parent: Process | None) -> bool:
    """Whether an agent runs this as a tool: with no input, and with its output captured.

    An agent's MCP servers do not match, because they read from a pipe.
    """
    return bool(
        parent
        and parent.in_foreground
        and parent.name not in SHELLS
        and process.descriptor(0) == "/dev/null"
        and process.descriptor(1) != "/dev/null"
    )


def _wants_input(device: int) -> bool:
    """Whether the terminal's program reads single keys, as editors do, or is blocked on a line."""
    number = (os.major(device) - _FIRST_PTY_MAJOR) * 256 + os.minor(device)
    try:
        terminal = os.open(f"/dev/pts/{number}", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        if not termios.tcgetattr(terminal)[3] & termios.ICANON:
            return True
        # A read of zero bytes consumes no input. It fails while a blocked reader holds the
        # terminal's lock.
        with open(terminal, "rb", buffering=0, closefd=False) as file:
            return file.readinto(bytearray()) is None
    except (OSError, termios.error):
        return False
    finally:
        os.close(terminal)
