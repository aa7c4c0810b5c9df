"""Reads from /proc what a tab is doing: its directory, its foreground program and its agent."""

import contextlib
import itertools
import os
import time
from pathlib import Path
from typing import NamedTuple

from onggi_worker.sessions.saved import SavedAgent
from onggi_worker.system.proc import directory_of, members, stat_of, strings_of, variables_of

_SHELLS = ("bash", "sh", "dash", "zsh", "fish")
# Any agent may follow these, in addition to its own `folder_variables`.
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")
_GROUP, _FOREGROUND_GROUP, _START_TICKS = 2, 5, 19


class Launch(NamedTuple):
    """How the session was started. We keep this, since an agent may overwrite its own arguments."""

    leader: int
    command: list[str]
    agent: str | None


class Foreground(NamedTuple):
    cwd: str
    program: str
    agent: SavedAgent | None


def look(launch: Launch, *, reads_keys: bool, drew_at: float) -> Foreground | None:
    """Returns what the tab is doing, or None if its program has just exited."""
    group = _stat(launch.leader, _FOREGROUND_GROUP)
    own = sorted(members(launch.leader))
    front = [pid for pid in own if _stat(pid, _GROUP) == group] or [launch.leader]
    # Prefer the innermost shell's directory, since a command may have changed to another.
    shells = [pid for pid in own if _is_shell(pid)]
    current = [pid for pid in front if pid in shells] or shells or front
    if not (cwd := directory_of(current[-1] if shells else front[0])):
        return None
    running = next((pid for pid in front if pid not in shells), None)
    program = " ".join(strings_of(running, "cmdline"))[:200] if running else ""
    # An agent that reads no keys was started headless by a script, so it counts as a plain command.
    agent = _agent(launch, front, bool(shells), drew_at) if launch.agent or reads_keys else None
    return Foreground(str(cwd) if cwd.is_dir() else "", program, agent)


def _is_shell(pid: int) -> bool:
    """Whether the process is an interactive shell, and not one that runs a script."""
    program, *arguments = strings_of(pid, "cmdline") or [""]
    options = all(each.startswith("-") for each in arguments) or arguments[:1] == ["-lic"]
    return os.path.basename(program).removeprefix("-") in _SHELLS and options


def _agent(launch: Launch, front: list[int], typed: bool, drew_at: float) -> SavedAgent | None:
    from onggi_common.agents.interface import AgentError, Place
    from onggi_worker.sessions.known_agents import adapters

    known = adapters().values()
    for pid in front:
        argv, cwd = strings_of(pid, "cmdline"), directory_of(pid)
        if not (agent := next((each for each in known if each.is_process(argv)), None)) or not cwd:
            continue
        # The shell that resumed an agent has the agent's arguments, until it execs a plain shell.
        if not typed or strings_of(launch.leader, "cmdline") == launch.command:
            argv = launch.command + argv
        words = list(itertools.takewhile(lambda word: word != "--", argv))
        place, yolo = Place(Path.home(), cwd), False
        with contextlib.suppress(AgentError):
            flags = set(agent.command(place, None, yolo=True)) - set(agent.command(place, None))
            yolo = bool(flags) and flags.issubset(words)
        named = (b for a, b in itertools.pairwise(words) if a in agent.resume_flags)
        # We keep only these variables, since the rest of an environment may hold keys.
        kept, variables = (*agent.folder_variables, *_XDG_VARIABLES), variables_of(pid)
        age = time.clock_gettime(time.CLOCK_BOOTTIME)
        age -= _stat(pid, _START_TICKS) / os.sysconf("SC_CLK_TCK")
        return SavedAgent(
            name=agent.name,
            cwd=str(cwd),
            variables={name: variables[name] for name in kept if name in variables},
            yolo=yolo,
            named=next(named, "")[:4096],
            typed=typed,
            started_at=time.time() - age,
            drew_at=drew_at,
            seen_at=time.time(),
        )
    return None


def _stat(pid: int, field: int) -> int:
    _, fields = stat_of(pid)
    return int(fields[field]) if fields else 0
