"""Brings a workspace's conversations home: those that were sent, and those begun there.

The sandbox names an agent and a directory only from those offered. What it sends is disarmed, and
replaces a copy here only if it has all of that copy's messages. No settings come back.
"""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from onggi.config import load_config
from onggi.conversations import sent
from onggi.conversations.remote import Remote, Reply, senseless
from onggi.errors import OnggiError
from onggi.output import note, printable
from onggi_common.agents import merging, registry
from onggi_common.agents.interface import Adapter, AgentError, Bundle, Conversation, Place
from onggi_common.agents.occupancy import runs_in


class Held:
    """The conversations in one of a workspace's trees, and those that were sent to it."""

    def __init__(
        self, remote: Remote, workspace_id: str, remote_root: str, started_in: Sequence[str] = ()
    ) -> None:
        """`started_in` has the sessions' directories, which may be another machine's choice."""
        self.workspace_id, self.remote_root = workspace_id, remote_root
        self._remote, self._described = remote, load_config().agents
        self.adapters = {each.name: each for each in registry.adapters(self._described)}
        self.known = {
            key: facts
            for key, facts in sent.load(workspace_id).items()
            if key.agent in self.adapters and PurePosixPath(key.cwd).is_relative_to(remote_root)
        }
        paths = (path for path in map(PurePosixPath, started_in) if ".." not in path.parts)
        inside = (str(path) for path in paths if path.is_relative_to(remote_root))
        directories = sorted({remote_root, *inside, *(key.cwd for key in self.known)})
        reply = remote.ask("list", described=self._described, directories=directories)
        self.listed = _listed(reply, list(self.adapters), directories)
        problem = printable(reply.text("problem"))
        self.problems = [f"In the workspace: {problem}"] if problem else []

    def export(self, key: sent.Key) -> Reply:
        agent = [key.agent, self._described.get(key.agent)]
        return self._remote.ask("export", agent=agent, cwd=key.cwd, id=key.id)

    def facts(self, key: sent.Key) -> sent.Sent:
        return self.known.get(key, sent.Sent(0, key.id))


def unpulled(remote: Remote, workspace_id: str, remote_root: str, root: Path | None) -> list[str]:
    """Names the conversations with turns that only the workspace has. `root` is the tree here."""
    held = Held(remote, workspace_id, remote_root)
    lines = list(held.problems)
    for key in held.listed:
        adapter = held.adapters[key.agent]
        # One that cannot be compared is named.
        with contextlib.suppress(AgentError, OnggiError, OSError):
            if root and (bundle := _unpacked(adapter, key, reply := held.export(key))):
                turns = adapter.messages(bundle)[: reply.get("turns", int)]
                place, origin = _place(key, remote_root, root), held.facts(key).origin
                if merging.survey(adapter, place, origin, turns, adapter.messages, "home").complete:
                    continue
        lines.append(f"turns of the {adapter.title} conversation {key.id[:128]}")
    return lines


def fetch_all(held: Held, root: Path) -> None:
    """One that fails does not hold up the others."""
    listed, problems = dict.fromkeys(held.listed), held.problems
    latest = {(key.agent, key.cwd): key for key in listed}.values()
    for key in [*(key for key in held.known if key.id and key not in listed), *listed]:
        adapter, (had, origin) = held.adapters[key.agent], held.facts(key)
        try:
            reply = held.export(key)
            bundle = _unpacked(adapter, key, reply)
            there = adapter.count(bundle) if bundle else 0
            if bundle:
                bundle = bundle if origin == bundle.id else adapter.renamed(bundle, origin)
                place = _place(key, held.remote_root, root)
                _keep(adapter, place, bundle, reply.get("turns", int), announce=key in latest)
            if there < had:
                sent.record(held.workspace_id, key, there, origin)  # so it is told only once
                raise OnggiError(
                    f"The workspace's copy is down to {there} of the {had} messages that "
                    "it had, so turns made there may be lost. Your own copy is untouched."
                )
        except (AgentError, OnggiError) as error:
            problems.append(f"{adapter.title} conversation {printable(key.id[:128])}: {error}")
    if problems:
        raise OnggiError("\n".join(problems))


def _place(key: sent.Key, remote_root: str, root: Path) -> Place:
    cwd = root.resolve() / PurePosixPath(key.cwd).relative_to(remote_root)
    return Place(Path.home(), cwd, os.environ)


def _listed(reply: Reply, agents: list[str], directories: list[str]) -> list[sent.Key]:
    keys = []
    for row in reply.get("conversations", list):
        match row:
            case [str(agent), str(cwd), str(id)] if agent in agents and cwd in directories:
                keys.append(sent.Key(agent, cwd, id))
            case _:
                raise senseless()
    return keys


def _unpacked(adapter: Adapter, key: sent.Key, reply: Reply) -> Bundle | None:
    if reply.fields.get("bundle") is None:
        return None
    bundle = Bundle.decode(reply.get("bundle", str).encode(errors="replace"))
    if (bundle.agent, bundle.id) != (key.agent, key.id):
        raise senseless()
    here, there = adapter.count(bundle), reply.get("messages", int)
    if here != there:
        raise OnggiError(f"The workspace has {there} messages, but {here} arrived. Pull again.")
    return bundle


def _keep(adapter: Adapter, place: Place, bundle: Bundle, turns: int, *, announce: bool) -> None:
    """Past `turns` messages there is only our own note, which is nothing to bring home."""
    messages = adapter.messages(bundle)
    if not len(messages) - 1 <= turns <= len(messages):
        raise senseless()
    copies = merging.survey(adapter, place, bundle.id, messages[:turns], adapter.messages, "home")
    if copies.complete:
        if announce:
            note(f"The {adapter.title} conversation here has all of the workspace's messages.")
            _say_how_to_resume(adapter, place, Conversation(copies.complete.id, "", 0))
        return
    # A running agent would go on writing to its copy, from where it last knew it to end.
    busy = copies.outdated and runs_in(adapter, place.cwd)
    id = copies.outdated.id if copies.outdated and not busy else copies.free_id
    safe = adapter.disarm(place, bundle, copies.outdated or adapter.export(place, bundle.id))
    if adapter.messages(safe) != messages:
        raise OnggiError("It would lose messages on the way, so it stays in the workspace.")
    conversation, stored = merging.store(adapter, place, safe, id)
    note(f"Brought the {adapter.title} conversation home: {len(stored)} messages.")
    if copies.diverged or busy:
        why = f"{adapter.title} is running here" if busy else "It moved on at both ends"
        note(f"{why}, so both copies are kept; the workspace's is {conversation.id}.")
    _say_how_to_resume(adapter, place, conversation)


def _say_how_to_resume(adapter: Adapter, place: Place, conversation: Conversation) -> None:
    move = "" if place.cwd == Path.cwd() else f"cd {shlex.quote(str(place.cwd))} && "
    note(f"Resume it with:\n  {printable(move + adapter.home_command(place, conversation))}")
