"""Builds the command that returns a tab's agent to its conversation. It never includes a prompt.

No agent says which conversation it has open, so we infer it. We take the latest one that was
written between the agent's start and its last output, and that no other tab has taken. Failing
that, we take the one on its command line. If two tabs share a directory, the command line comes
first.
"""

import contextlib
import itertools
from pathlib import Path

from onggi_common.agents.interface import Adapter, AgentError, Conversation, Place
from onggi_worker.sessions.known_agents import adapters
from onggi_worker.sessions.saved import SavedAgent
from onggi_worker.system.environment import model_endpoint, user_environment

_MOST_CONSIDERED = 32
_ROUNDING_SECONDS = 1  # An archive may keep only whole seconds.
_WRITING_SECONDS = 2
# The trap keeps Ctrl+C from ending the shell along with the agent.
_THEN_A_SHELL = 'trap : INT; "$@"; exec "$0" -l'
_OR_A_SHELL = 'trap : INT; "$@" || exec "$0" -l'


def commands(agents: dict[str, SavedAgent]) -> dict[str, tuple[str, list[str]]]:
    """Maps each tab to its agent's title and command. An agent that cannot resume is left out."""
    known, taken, found = adapters(), set[str](), {}
    for tab, agent in sorted(agents.items(), key=lambda item: -item[1].drew_at):
        others = {each.named for each in agents.values()} - {agent.named, ""}
        shared = (
            sum((each.name, each.cwd) == (agent.name, agent.cwd) for each in agents.values()) > 1
        )
        # An agent's files may hold anything, so reading them may fail in any way.
        with contextlib.suppress(Exception):
            adapter = known[agent.name]
            variables = agent.variables | adapter.environment()
            place = Place(Path.home(), Path(agent.cwd), user_environment() | variables)
            if conversation := _conversation(adapter, place, agent, taken | others, shared):
                taken.add(conversation.id)
            with contextlib.suppress(AgentError, OSError):  # Stale settings may still work.
                adapter.refresh(place, model_endpoint())
            argv = ["env", *(f"{name}={value}" for name, value in variables.items())]
            argv += adapter.command(place, conversation, None, agent.yolo)
            shell = place.env.get("SHELL", "/bin/sh")
            # An agent that the user typed may be on a PATH that only the shell's startup files set.
            through = ["-lic", _THEN_A_SHELL] if agent.typed else ["-c", _OR_A_SHELL]
            found[tab] = adapter.title, [shell, *through, shell, *argv]
    return found


def _conversation(
    adapter: Adapter, place: Place, agent: SavedAgent, taken: set[str], shared: bool
) -> Conversation | None:
    latest_first = itertools.islice(adapter.conversations(place), _MOST_CONSIDERED)
    free = [each for each in latest_first if taken.isdisjoint((each.id, str(each.path)))]
    named = next((each for each in free if agent.named in (each.id, str(each.path))), None)
    if not named and (path := Path(agent.named)).is_absolute() and path.is_file():
        # It is outside the agent's usual folder.
        named = Conversation(agent.named, "", path.stat().st_mtime, path)
        free = sorted([*free, named], key=lambda each: -each.modified)
    if named and shared:
        return named
    since = [each for each in free if each.modified > agent.started_at - _ROUNDING_SECONDS]
    # A conversation that changed while this agent was silent probably belongs to a run. But the
    # agent may write its own as it stops, after we last saw it.
    own = [c for c in since if not agent.drew_at + _WRITING_SECONDS < c.modified < agent.seen_at]
    # An agent that the user typed may have had a flag to continue, in arguments that it overwrote.
    choices = [*own, *filter(None, [named]), *since, *(free if agent.typed else [])]
    return next(iter(choices), None)
