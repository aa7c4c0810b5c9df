"""Runs the commands of `install` or `setup`, one after another, until one fails."""

import contextlib
import signal
from pathlib import Path

from onggi_common.home.flush import flush_file_system
from onggi_worker.startup import plan, progress
from onggi_worker.startup.console import Console, log_of, show
from onggi_worker.startup.progress import Progress

_NAMED_CHARACTERS = 120


def run(part: str, commands: list[str]) -> int:
    """Returns the exit status. It starts after the commands that are recorded as completed."""
    console, first = Console(log_of(part)), progress.recorded(part).completed
    # Ctrl+C ends only the command, so that we can record its failure.
    signal.signal(signal.SIGINT, lambda *_: None)
    if part == plan.INSTALL:
        progress.take_grant()
    outcome = _attempt(console, part, commands, first)
    # A package manager may give up on a host before the owner has answered the question about it.
    while part == plan.INSTALL and outcome.exit_code and progress.take_grant():
        console.write(b"\nA host has been allowed meanwhile, so this is tried again.\n")
        outcome = _attempt(console, part, commands, 0)
    if part == plan.INSTALL and not outcome.exit_code:
        # After a power cut, the record must not vouch for files that never reached the disk.
        with contextlib.suppress(OSError):
            flush_file_system(Path.home())
    if not outcome.exit_code:
        console.write(f"\n{part.capitalize()} is done.\n".encode())
    progress.record(outcome)
    console.spare_leftovers()
    return outcome.exit_code


def repeat_failure(failure: Progress) -> int:
    """Gives a tab to a failure from before the workspace last stopped."""
    show(f"{failure.output}\nonggi: {failure.message}.\n".encode(errors="replace"))
    return failure.exit_code


def _attempt(console: Console, part: str, commands: list[str], first: int) -> Progress:
    for number, command in enumerate(commands[first:], first):
        doing = f"Running {progress.title(part)}: {_named(command)}"
        progress.record(Progress(part, "running", doing, completed=number))
        console.write(f"\x1b[1m$ {command}\x1b[m\n".encode())
        pid = console.start(command)
        while (status := console.status(pid)) is None:
            console.relay()
        if status:
            output = console.last_output()
            how = f"command {number + 1} of {len(commands)} failed with status {status}"
            console.write(f"\n{part.capitalize()} stopped: {how}:\n{command}\n".encode())
            cause = f"{progress.title(part)} failed with status {status} at `{_named(command)}`"
            return Progress(part, "failed", cause, status, output, number)
    return Progress(part, "done")


def _named(command: str) -> str:
    start = command.strip().partition("\n")[0][:_NAMED_CHARACTERS]
    return start if start == command.strip() else f"{start}…"
