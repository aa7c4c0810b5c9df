"""Puts mise's global tools on PATH. `python -m onggi_worker.tools.linking` runs after each change.

Given a folder, as `onggi-path` gives it, it adds that one instead.

mise's own shims would read a repository's mise.toml at every call, and might fail, warn or
download. So new programs get the tools' real folders on their PATH. Before those comes a folder of
launcher scripts, through which a shell that is already open sees a change.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_worker.system.environment import (
    ADDED_FOLDERS,
    LAUNCHERS,
    TOOL_VARIABLES,
    added_folders,
    in_home,
    install_environment,
    tool_folders,
    tool_variables,
)


def _ask_mise(*arguments: str) -> str:
    environment = install_environment() | {"MISE_OFFLINE": "1"}
    done = subprocess.run(
        ["mise", *arguments], cwd="/", env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise OSError(done.stderr.strip())
    return done.stdout


def _write_launchers(folders: list[str], target: Path) -> None:
    programs = {
        program.name: program
        for folder in reversed(folders)  # The first folder wins, as on PATH.
        for program in Path(folder).glob("*")
        if program.is_file() and os.access(program, os.X_OK)
    }
    for name, program in programs.items():
        # A symlink would not do, since many tools look for their files beside the path they were
        # run by.
        text, launcher = f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n', target / name
        if not (launcher.exists() and launcher.read_text() == text):
            replace_privately(launcher, text)
        launcher.chmod(0o755)
    for launcher in target.glob("[!.]*"):
        if launcher.name not in programs:
            launcher.unlink(missing_ok=True)


def link() -> None:
    folders = _ask_mise("bin-paths").splitlines()
    # Tools may also set variables, such as JAVA_HOME.
    variables = json.loads(_ask_mise("env", "--json")) | {"PATH": ":".join(folders)}
    replace_privately(Path(in_home(TOOL_VARIABLES)), json.dumps(variables))


def add(folder: str) -> None:
    folders = dict.fromkeys([os.path.abspath(folder), *added_folders()])
    replace_privately(Path(in_home(ADDED_FOLDERS)), json.dumps(dict(enumerate(folders))))


if __name__ == "__main__":
    try:
        os.makedirs(launchers := Path(in_home(LAUNCHERS)), exist_ok=True)
        if sys.argv[1:]:
            add(sys.argv[1])
        else:
            link()
        _write_launchers(tool_folders(tool_variables()), launchers)
    except OSError as error:
        sys.exit(f"Cannot put the tools on PATH: {error}\nMend that, then run `mise reshim`.")
