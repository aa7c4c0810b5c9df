"""Pulls a workspace's conversations: both those that were sent and those that began there.

The sandbox is not trusted. It may name only an agent that was offered, and only a folder of the
project. The adapter disarms each conversation, which replaces a local copy only if it contains all
of that copy's messages. Settings are never pulled.
"""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from onggi.connection.helper import malformed_reply
from onggi.conversations import ledger
from onggi.conversations.helper import AgentHelper, AgentReply, unpacked
from onggi.conversations.masking import unmasked
from onggi.conversations.pulled import PulledConversations
from onggi.errors import OnggiError
from onggi.state.config import load_config
from onggi.text import listing, printable
from onggi.ui.reporter import note
from onggi_common.agents import merge, registry
from onggi_common.agents.interface import Adapter, AgentError, Bundle, Conversation, Place
from onggi_common.agents.occupancy import runs_in
from onggi_common.sync.names import has_git
from onggi_common.trees.files import Disk


class WorkspaceConversations:
    """The conversations in one of a workspace's trees, and those that were sent to it."""

    def __init__(
        self,
        helper: AgentHelper,
        workspace_id: str,
        remote_root: str,
        started_in: Sequence[str] = (),
    ) -> None:
        """`started_in` lists the sessions' directories, which another machine may have chosen."""
        self.workspace_id, self.remote_root = workspace_id, remote_root
        self._helper, self._described = helper, load_config().agents
        self.adapters = {each.name: each for each in registry.adapters(self._described)}
        self.known = {
            key: facts
            for key, facts in ledger.load(workspace_id).items()
            if key.agent in self.adapters and PurePosixPath(key.cwd).is_relative_to(remote_root)
        }
        paths = (path for path in map(PurePosixPath, started_in) if ".." not in path.parts)
        inside = (str(path) for path in paths if path.is_relative_to(remote_root))
        self.directories = sorted({remote_root, *inside, *(key.cwd for key in self.known)})
        reply = helper.ask(
            "list", described=self._described, directories=self.directories, root=remote_root
        )
        self._folders = _folders(reply)
        every = _listed(reply, list(self.adapters), {*self.directories, *self._folders})
        self.pulled = PulledConversations(
            workspace_id, dict(zip(every, reply.get("stamps", list), strict=False))
        )
        self.listed = [key for key in every if self._folders.get(key.cwd, "") is not None]
        self.elsewhere = [
            f"the {self.adapters[key.agent].title} conversation {key.id[:128]}, in {key.cwd[:200]}"
            for key in every
            if self._folders.get(key.cwd, "") is None
        ]
        problem = printable(reply.text("problem"))
        self.problems = [f"In the workspace: {problem}"] if problem else []

    def place(self, key: ledger.ConversationKey, root: Path) -> Place:
        """Gives the conversation's place on this machine.

        That is the root if its folder is missing.
        """
        root = root.resolve()
        if key.cwd in self.directories:
            folder = str(PurePosixPath(key.cwd).relative_to(self.remote_root))
        elif not Disk(root).is_directory(folder := self._folders[key.cwd] or ""):
            folder = ""
        return Place(Path.home(), root / folder, os.environ)

    def fetch(self, key: ledger.ConversationKey, place: Place) -> tuple[Bundle, int] | None:
        """Gives the conversation, unmasked and under its local id, and its number of real turns."""
        adapter, origin = self.adapters[key.agent], self.facts(key).origin
        agent = [key.agent, self._described.get(key.agent)]
        reply = self._helper.ask("export", agent=agent, cwd=key.cwd, id=key.id)
        if not (bundle := unpacked(adapter, key.id, reply)):
            return None
        bundle = unmasked(bundle, lambda: adapter.export(place, origin))
        bundle = bundle if origin == bundle.id else adapter.renamed(bundle, origin)
        return bundle, reply.get("turns", int)

    def facts(self, key: ledger.ConversationKey) -> ledger.Sent:
        return self.known.get(key, ledger.Sent(0, key.id))


def unpulled(
    helper: AgentHelper, workspace_id: str, remote_root: str, root: Path | None
) -> list[str]:
    """Names the conversations with turns that only the workspace has. `root` is the tree here."""
    found = WorkspaceConversations(helper, workspace_id, remote_root)
    lines = [*found.problems, *found.elsewhere]
    for key in found.listed:
        # A conversation that cannot be compared is reported as unpulled.
        with contextlib.suppress(AgentError, OnggiError, OSError):
            if root and _is_here(found, key, found.place(key, root)):
                continue
        lines.append(f"turns of the {found.adapters[key.agent].title} conversation {key.id[:128]}")
    return lines


def _is_here(found: WorkspaceConversations, key: ledger.ConversationKey, place: Place) -> bool:
    adapter = found.adapters[key.agent]
    if found.pulled.has(key, adapter, place):
        return True
    if not (fetched := found.fetch(key, place)):
        return False
    bundle, turns = fetched
    arriving = adapter.messages(bundle)[:turns]
    return bool(
        merge.survey(adapter, place, bundle.id, arriving, adapter.messages, "home").complete
    )


def fetch_all(found: WorkspaceConversations, root: Path) -> None:
    """Pulls every conversation. A failure does not stop the others, and is raised at the end."""
    listed, problems = dict.fromkeys(found.listed), found.problems
    usual = (key for key in listed if key.cwd in found.directories)
    latest = set({(key.agent, key.cwd): key for key in usual}.values())
    for key in [*(key for key in found.known if key.id and key not in listed), *listed]:
        adapter, (had, origin) = found.adapters[key.agent], found.facts(key)
        try:
            place, there = found.place(key, root), 0
            if key not in latest and found.pulled.has(key, adapter, place):
                continue
            if fetched := found.fetch(key, place):
                there = adapter.count(fetched[0])
                id = _store(adapter, place, *fetched, announce=key in latest)
                if key not in latest:
                    found.pulled.add(key, adapter, place, id)
            if there < had:
                # Recording the lower count means that the loss is reported only once.
                ledger.record(found.workspace_id, key, there, origin)
                raise OnggiError(
                    f"The workspace's copy is down to {there} of the {had} messages that "
                    "it had, so turns made there may be lost. Your own copy is untouched."
                )
        except (AgentError, OnggiError, OSError) as error:
            problems.append(f"{adapter.title} conversation {printable(key.id[:128])}: {error}")
    found.pulled.save()
    if found.elsewhere:
        names = listing(found.elsewhere)
        note(f"These were begun outside the project, and stay in the workspace:\n{names}")
    if problems:
        raise OnggiError("\n".join(problems))


def _folders(reply: AgentReply) -> dict[str, str | None]:
    """Maps each directory that we did not ask about to its path in the project.

    None stands for a directory outside the project.
    """
    folders: dict[str, str | None] = reply.get("folders", dict)
    for cwd, folder in folders.items():
        is_text = isinstance(folder, str) and "\0" not in folder
        if folder is not None and (not is_text or folder[:1] == "/" or ".." in folder.split("/")):
            raise malformed_reply()
        if folder and has_git(folder):
            folders[cwd] = ""
    return folders


def _listed(
    reply: AgentReply, agents: list[str], directories: set[str]
) -> list[ledger.ConversationKey]:
    keys = []
    for row in reply.get("conversations", list):
        match row:
            case [str(agent), str(cwd), str(id)] if agent in agents and cwd in directories:
                keys.append(ledger.ConversationKey(agent, cwd, id))
            case _:
                raise malformed_reply()
    return keys


def _store(adapter: Adapter, place: Place, bundle: Bundle, turns: int, *, announce: bool) -> str:
    """Stores a pulled conversation, and gives its local id.

    The only message that may follow the first `turns` is the note that a teleport added.
    """
    messages = adapter.messages(bundle)
    if not len(messages) - 1 <= turns <= len(messages):
        raise malformed_reply()
    copies = merge.survey(adapter, place, bundle.id, messages[:turns], adapter.messages, "home")
    if copies.complete:
        if announce:
            note(f"The {adapter.title} conversation here has all of the workspace's messages.")
            _say_how_to_resume(adapter, place, Conversation(copies.complete.id, "", 0))
        return copies.complete.id
    # A running agent would keep appending to its copy as if nothing had been added.
    busy = copies.outdated and runs_in(adapter, place.cwd)
    id = copies.outdated.id if copies.outdated and not busy else copies.free_id
    safe = adapter.disarm(place, bundle, copies.outdated or adapter.export(place, bundle.id))
    if adapter.messages(safe) != messages:
        raise OnggiError("It would lose messages on the way, so it stays in the workspace.")
    conversation, stored = merge.store(adapter, place, safe, id)
    note(f"Brought the {adapter.title} conversation home: {len(stored)} messages.")
    if copies.diverged or busy:
        why = f"{adapter.title} is running here" if busy else "It moved on at both ends"
        note(f"{why}, so both copies are kept; the workspace's is {conversation.id}.")
    _say_how_to_resume(adapter, place, conversation)
    return conversation.id


def _say_how_to_resume(adapter: Adapter, place: Place, conversation: Conversation) -> None:
    move = "" if place.cwd == Path.cwd() else f"cd {shlex.quote(str(place.cwd))} && "
    note(f"Resume it with:\n  {printable(move + adapter.home_command(place, conversation))}")
