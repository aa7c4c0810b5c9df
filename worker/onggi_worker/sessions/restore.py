"""The `revive_sessions {tabs}` call, which restores the tabs that the store lists.

A tab is {name, cwd, agent, yolo, cols, rows, exitCode, outOfMemory, lastActivityAt}. A tab that had
ended stays ended, and an agent resumes its conversation. Every other tab gets a new shell; no
command is run again. A command that still waited for the template's start-up waits again.
"""

import asyncio
import contextlib
import os
import time

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_common.screen.sizes import clamped
from onggi_worker.arguments import directory, integer, session_name
from onggi_worker.git import logins
from onggi_worker.sessions import saved
from onggi_worker.sessions.registry import Registry
from onggi_worker.sessions.saved import SavedAgent, SavedTab
from onggi_worker.startup import held

# This ends any escape sequence, hyperlink or style that the saved picture leaves open.
_AFTER_PICTURE = "\x18\x1b]8;;\x1b\\\x1b[m"
_RESUMING_SECONDS = 10


async def revive(registry: Registry, tabs: list[Message]) -> None:
    saved.remove_all_but([session_name(tab) for tab in tabs] + list(registry.sessions))
    wanted = {tab["name"]: tab for tab in tabs if tab["name"] not in registry.sessions}
    left = {name: saved.read(name) or _unsaved(tab) for name, tab in wanted.items()}
    agents = {
        name: each.agent
        for name, each in left.items()
        if each.agent and each.exit_code is None and wanted[name]["exitCode"] is None
    }
    resumed = await _resuming(agents) if agents else {}
    logins.notice_remotes()
    for name, tab in wanted.items():
        # The tab may exist by now, or its process may not start. The other tabs must still return.
        with contextlib.suppress(CallError, OSError):
            _restore_tab(registry, tab, left[name], resumed.get(name))
            registry.sessions[name].keep_activity_at(tab["lastActivityAt"])
        await asyncio.sleep(0)


async def _resuming(agents: dict[str, SavedAgent]) -> dict[str, tuple[str, list[str]]]:
    # It is slow to import, and most wakes do not need it.
    from onggi_worker.sessions.resume_command import commands

    try:
        return await asyncio.wait_for(asyncio.to_thread(commands, agents), _RESUMING_SECONDS)
    except TimeoutError:
        return {}


def _unsaved(tab: Message) -> SavedTab:
    """Describes a tab from the store alone, for when its file is missing, as after a full disk."""
    agent = None
    if tab.get("agent"):
        cwd, yolo = os.path.realpath(directory(tab)), bool(tab.get("yolo"))
        agent = SavedAgent(tab["agent"], cwd, {}, yolo, "", False, 0.0, time.time(), 0.0)
    return SavedTab("", integer(tab, "cols"), integer(tab, "rows"), "", "", None, False, agent)


def _restore_tab(
    registry: Registry, tab: Message, left: SavedTab, resumed: tuple[str, list[str]] | None
) -> None:
    name, size = tab["name"], clamped(left.cols, left.rows)
    picture = left.picture and left.picture + _AFTER_PICTURE + "\r\n"
    if (code := left.exit_code if tab["exitCode"] is None else tab["exitCode"]) is not None:
        ending = {
            "exitCode": code,
            "outOfMemory": bool(tab.get("outOfMemory")) or left.out_of_memory,
            "finishedAt": tab["lastActivityAt"],
        }
        registry.restore_ended(name, size, picture.encode(errors="replace"), ending)
        return
    cwd, command, agent = left.cwd if os.path.isdir(left.cwd) else directory(tab), None, None
    if waiting := held.command_of(name):
        cwd, agent = directory(tab), tab.get("agent")
        command = held.hold(name, waiting, tab.get("guest"))
        notice = "This tab's program had not started yet."
    elif resumed and left.agent and os.path.isdir(left.agent.cwd):
        cwd, command, agent = left.agent.cwd, resumed[1], left.agent.name
        notice = f"{resumed[0]} is starting again, where it left off."
    elif program := "".join(each if each.isprintable() else " " for each in left.program):
        notice = f"`{program}` did not survive, and was not run again. This is a new shell."
    else:
        notice = "Its processes did not survive. This is a new shell."
    shown = f"{picture}\x1b[2monggi: the workspace stopped. {notice}\x1b[m\r\n"
    registry.create(
        name, cwd, command, size, agent, shown.encode(errors="replace"), tab.get("guest")
    )
