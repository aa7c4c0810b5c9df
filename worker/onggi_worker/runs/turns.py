"""What one turn runs: the user's command, or an agent in the run's conversation."""

from pathlib import Path

from onggi_common.agents import registry
from onggi_common.agents.interface import AgentError, Conversation, Headless
from onggi_worker.agents.places import place_for
from onggi_worker.runs.folder import State
from onggi_worker.runs.log import shortened
from onggi_worker.runs.options import Options
from onggi_worker.system.environment import user_environment

# Linux allows 128 KiB in one environment variable.
_VARIABLE_BYTES = 127 * 2**10


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


class CommandTurns:
    """A command remembers nothing, so each turn's prompt begins with the objective."""

    def __init__(self, options: Options, command: list[str]) -> None:
        self._command, self._objective = command, options.follow_up or options.prompt

    def prepare(self, feedback: str | None) -> tuple[str, Headless, dict[str, str]]:
        room = _VARIABLE_BYTES - len(self._objective.encode())
        feedback = feedback and feedback.encode()[-room:].decode(errors="ignore")
        prompt = _joined(self._objective, feedback)
        return prompt, Headless(self._command), user_environment() | {"ONGGI_PROMPT": prompt}

    def conclude(self) -> None:
        pass


class AgentTurns:
    def __init__(self, options: Options, state: State) -> None:
        self._options, self._state = options, state
        self._adapter = registry.adapter(options.agent or "", options.description)
        self._follow_up = options.follow_up
        self._earlier: set[str] | None = None

    def prepare(self, feedback: str | None) -> tuple[str, Headless, dict[str, str]]:
        """Returns the prompt, what to run, and its environment."""
        options, place = self._options, place_for(self._adapter, self._options.cwd)
        conversation = self._conversation()
        update, self._follow_up = _joined(self._follow_up, feedback), None
        if not conversation or not self._state.turns:
            prompt = _joined(options.prompt, options.follow_up, feedback)
        else:
            prompt = update or _joined("Continue with this task:", options.prompt)
        headless = self._adapter.headless(place, conversation, prompt, options.yolo)
        self._state.conversation = conversation.id if conversation else None
        if not conversation and not headless.reader:
            self._earlier = {each.id for each in self._adapter.conversations(place)}
        return prompt, headless, dict(place.env) | {"PWD": str(Path(options.cwd).resolve())}

    def conclude(self) -> None:
        """If the agent did not report its conversation's id, takes that of the new conversation."""
        if not self._state.conversation and self._earlier is not None:
            found = self._adapter.conversations(place_for(self._adapter, self._options.cwd))
            new = (each.id for each in found if each.id not in self._earlier)
            self._state.conversation = next(new, None)

    def _conversation(self) -> Conversation | None:
        """Returns the run's conversation. It is None at first, or if the agent never saved it."""
        if not (id := self._state.conversation):
            return None
        known = self._adapter.conversations(place_for(self._adapter, self._options.cwd))
        found = next((each for each in known if each.id == id), None)
        if not found and id == self._options.conversation:
            # Some agents would silently start an empty conversation instead.
            raise AgentError(
                f"{self._adapter.title} has no conversation {id} in {self._options.cwd}; "
                "teleport it there, or start a new one"
            )
        return found


def feedback_on(check: str, code: int, output: str, changed: str) -> str:
    """Returns the prompt that follows a failed check. `changed` names the originals it used."""
    advice = changed and f"It used the original {shortened(changed, 1000)}, not yours. "
    return (
        f"The task is not done: the check `{shortened(check, 1000)}` failed with status {code}. "
        f"{advice}Keep working until it passes. Its output:\n\n{output}"
    )
