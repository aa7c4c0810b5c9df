"""Holds a tab's command back until the start-up is over.

The command is kept on the volume until it starts. If the workspace stops before that, the tab
returns with it, so an agent's prompt is not lost.
"""

import contextlib
import os
import sys
from pathlib import Path

from onggi_common.home.files import flush
from onggi_worker.startup import MODULE, plan, progress


def program(*arguments: str) -> list[str]:
    """It gets the worker's environment, which our interpreter needs, and not the template's."""
    ours = (f"{name}={value}" for name, value in os.environ.items())
    return ["/usr/bin/env", "-i", *ours, sys.executable, "-I", "-m", MODULE, *arguments]


def if_necessary(name: str, command: list[str] | None, guest: str | None) -> list[str] | None:
    """Gives what the tab is to run. A shell never waits, since failures are mended there."""
    if not command or progress.overall(plan.load().tabs).is_over:
        forget(name)
        return command
    return hold(name, command, guest)


def hold(name: str, command: list[str], guest: str | None) -> list[str]:
    with contextlib.suppress(OSError):
        plan.write(_file(name), command)
    return program("hold", name, guest or "", *command)


def command_of(name: str) -> list[str] | None:
    command = plan.read(_file(name))
    is_valid = isinstance(command, list) and all(isinstance(each, str) for each in command)
    return command if is_valid else None


def forget(name: str) -> None:
    with contextlib.suppress(OSError):
        _file(name).unlink()
        flush(_file(name).parent)  # A command that has started must never start again.


def _file(name: str) -> Path:
    return plan.on_volume() / "held" / name
