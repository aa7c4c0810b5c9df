"""Asks the user's own package managers for their defaults, without running the project's code."""

import os
import shutil
import subprocess
from pathlib import Path

_SECONDS = 10


def ask(root: Path, program: str, *arguments: str) -> list[str]:
    """Gives the words that the program prints, or none if it is missing or fails."""
    return output_of(root, program, *arguments).split()


def output_of(root: Path, program: str, *arguments: str) -> str:
    """Runs the program outside the project, and never one from inside it.

    A project's settings can make a tool run its code, and so can its own `.venv/bin` on PATH.
    """
    folders = [
        each
        for each in os.get_exec_path()
        if os.path.isabs(each) and not Path(each).resolve().is_relative_to(root)
    ]
    path = os.pathsep.join(folders)
    found = shutil.which(program, path=path)
    if not found or Path(found).is_relative_to(root):
        return ""
    settings = {"PATH": path, "PWD": "/", "GOTOOLCHAIN": "local", "NO_UPDATE_NOTIFIER": "1"}
    try:
        done = subprocess.run(
            [found, *arguments],
            cwd="/",
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout)
