"""Finds and packs the conversations that a `pull` fetches. It changes nothing."""

import contextlib
import functools
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from onggi_common.agents import registry
from onggi_common.agents.interface import AgentError, Conversation
from onggi_common.trees.git import TreeError, worktrees
from onggi_worker.agents import ledger
from onggi_worker.agents.places import place_for

# A file that is written twice within one tick of the kernel's clock keeps the same mtime.
_TICK_SECONDS = 0.05


def list_conversations(request: dict[str, Any]) -> dict[str, Any]:
    """Lists every agent's conversations, oldest first. One unreadable agent does not stop the rest.

    With `root`, it searches every directory, and not only the requested ones.
    """
    root, asked, began = request.get("root", ""), request["directories"], time.time()
    found, problems = [], []
    for adapter in registry.adapters(request["described"]):
        try:
            place = place_for(adapter, root or asked[0])
            others = {cwd for cwd in adapter.directories(place) if cwd[:1] == "/"} if root else ()
            # Agents record a directory by its real path.
            for real, cwd in {Path(cwd).resolve(): cwd for cwd in (*others, *asked)}.items():
                for each in adapter.conversations(replace(place, cwd=real)):
                    found.append((each.modified, adapter.name, cwd, each.id, _stamp(each, began)))
        except (AgentError, OSError) as error:
            problems.append(f"{adapter.title}'s conversations cannot be read: {error}")
    found.sort()
    return {
        "conversations": [each[1:4] for each in found],
        "stamps": [each[4] for each in found],
        "folders": {
            cwd: _folder(Path(root), Path(cwd)) for _, _, cwd, *_ in found if cwd not in asked
        },
        "problem": " ".join(problems),
    }


def _stamp(conversation: Conversation, began: float) -> str:
    """Returns a value that changes whenever the conversation does, or "" if we cannot be sure."""
    is_sure = conversation.path and conversation.modified < began - _TICK_SECONDS
    return repr(conversation.modified) if is_sure else ""


@functools.cache
def _folder(root: Path, cwd: Path) -> str | None:
    """Returns `cwd` relative to the project or one of its worktrees, or None if it is outside."""
    tops = filter(cwd.is_relative_to, [root.resolve(), *_worktrees(root)])
    top = max(tops, key=lambda each: len(each.parts), default=None)
    return str(cwd.relative_to(top)) if top else None


@functools.cache
def _worktrees(root: Path) -> list[Path]:
    with contextlib.suppress(TreeError):  # The project is not a repository.
        return [Path(each["worktree"]) for each in worktrees(root) if "worktree" in each]
    return []


def export(request: dict[str, Any]) -> dict[str, Any]:
    adapter = registry.adapter(*request["agent"])
    if not (bundle := adapter.export(place_for(adapter, request["cwd"]), request["id"])):
        return {"bundle": None}
    counts = {"messages": adapter.count(bundle), "turns": len(ledger.turns_of(adapter, bundle))}
    return {"bundle": bundle.encode().decode(), **counts}
