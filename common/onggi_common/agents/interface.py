"""The interface that Onggi needs from a coding agent.

A teleport calls `latest`, `export`, `settings`, `model_access` and `dependency` on the laptop, and
then `seed`, `import_bundle`, `command` and `environment` in the sandbox.

A pull calls `directories`, `conversations` and `export` in the sandbox, and then `messages`,
`disarm`, `renamed` (to keep both copies), `import_bundle` and `home_command` on the laptop.

An adapter raises AgentError for any failure that the user can fix.
"""

import re
import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onggi_common.agents.bundles import AgentError, Bundle
from onggi_common.agents.events import Reader
from onggi_common.agents.files import write_below

__all__ = [
    "Adapter",
    "AgentError",
    "Bundle",
    "Conversation",
    "Headless",
    "ModelAccess",
    "Place",
    "TurnEvents",
]


@dataclass(frozen=True)
class Place:
    """Where an agent runs. `cwd` is a real path, and `env` may move the agent's folders."""

    home: Path
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def folder(self, variable: str, default: str) -> Path:
        """The folder that `variable` names, or else `default` under the home."""
        return self.path(self.env.get(variable) or f"~/{default}")

    def path(self, text: str) -> Path:
        return self.home / text[2:] if text.startswith("~/") else self.cwd / text


@dataclass(frozen=True)
class Conversation:
    id: str
    title: str  # One short, printable line.
    modified: float  # Seconds since the epoch.
    path: Path | None = None


@dataclass(frozen=True)
class ModelAccess:
    """How to reach a model. It comes from the user's own settings, never from a repository."""

    url: str  # The model's base URL.
    variable: str  # The variable that holds the key's placeholder in the sandbox.
    key: str | None = field(default=None, repr=False)
    source: str = ""  # Where the key was found, such as "$OPENAI_API_KEY" or a file.
    advice: str = ""  # How to get a key, or a subscription's long-lived token, if none was found.
    subscription: bool = False


@dataclass(frozen=True)
class Headless:
    """How to run one turn with no terminal. On `stdin`, a prompt can be long and is no flag."""

    argv: list[str]
    stdin: str = ""
    reader: Reader | None = None  # With no reader, output is plain text and the exit code decides.


class TurnEvents(ABC):
    """Follows the events in which an agent in a terminal announces its turns.

    The agent listens on a Unix socket named `*.sock` in `folder`, and sends JSON lines.
    """

    folder: str

    @property
    @abstractmethod
    def working(self) -> bool | None:
        """Whether a turn is open, or None if no event has said."""

    @abstractmethod
    def read(self, event: object) -> None:
        """Takes the next event, which may have any shape."""

    @abstractmethod
    def reset(self) -> None:
        """Forgets the events so far, since their socket has closed."""


class Adapter(ABC):
    name: str  # The value of --agent.
    title: str  # The name as its makers write it.
    program: str
    package: str | None = None  # What mise installs, without a version.
    # What mise installs if a separate program speaks ACP for it.
    acp_dependencies: tuple[str, ...] = ()
    # This variable names a folder that holds only the agent's own files. If a project contains that
    # folder, it is never sent to a sandbox.
    home_variable: str | None = None
    # Exclude patterns for the files in a project that may hold the agent's keys and logins.
    secret_files: tuple[str, ...] = ()
    # The files and folders in a project from which the agent runs hooks, servers or extensions.
    runnable_settings: tuple[str, ...] = ()
    # The agent's own variables that move its folders. A saved tab keeps them, to resume with.
    folder_variables: tuple[str, ...] = ()
    # On the agent's command line, the word after one of these names the conversation to resume.
    resume_flags: tuple[str, ...] = ()

    @abstractmethod
    def conversations(self, place: Place) -> Iterator[Conversation]:
        """Yields the conversations in `place.cwd` that have a message, latest first."""

    @abstractmethod
    def directories(self, place: Place) -> Iterator[str]:
        """Yields every directory in which the agent has a conversation, perhaps more than once."""

    @abstractmethod
    def export(self, place: Place, id: str) -> Bundle | None:
        """Packs a conversation. Returns None if it is missing; raises if it is empty or damaged."""

    @abstractmethod
    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        """Stores the conversation for `place.cwd`, replacing any copy with its id.

        A `note` adds at most one message.
        """

    @abstractmethod
    def messages(self, bundle: Bundle) -> list[str]:
        """Returns a fingerprint of each message. Import, `disarm` and `renamed` preserve them."""

    @abstractmethod
    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        """Returns the conversation under another id, a UUID, so that two copies can be kept."""

    @abstractmethod
    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        """Makes a bundle from a sandbox safe to resume on the laptop.

        It removes whatever would make the agent act by itself or change its provider. `own` is the
        copy at `place`, if there is one.
        """

    @abstractmethod
    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        """Returns the command that resumes the conversation, or starts one, in a sandbox's tab."""

    @abstractmethod
    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        """Returns how to run one turn of the conversation, or of a new one, with no terminal."""

    @abstractmethod
    def home_command(self, place: Place, conversation: Conversation) -> str:
        """Returns the shell line that resumes the conversation on the laptop."""

    @abstractmethod
    def settings(self, place: Place) -> dict[str, bytes]:
        """The user's safe settings, free of keys, by their paths under the sandbox's home."""

    @abstractmethod
    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        """Returns the model that `bundle`, or a new conversation, would use; None if unknown."""

    @abstractmethod
    def working(self, place: Place, id: str | None = None) -> bool:
        """Whether a running agent is mid-turn, in `id` or else the latest conversation."""

    def latest(self, place: Place) -> Conversation | None:
        return next(self.conversations(place), None)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        """Patterns for the user's own keys and logins, by the folder that holds them."""
        return {}

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        """Writes `settings` in the sandbox, and whatever prevents wizards and trust questions."""
        for name, content in settings.items():
            write_below(place.home, name, content)

    def refresh(self, place: Place, gateway: str) -> None:  # noqa: B027 (most agents need nothing)
        """Updates stale settings in the sandbox, before the worker starts the agent by itself.

        Since the last start, a key's placeholder in `place.env` may have changed. So may the URL
        of the operator's model gateway, which is empty if there is none.
        """

    def turn_events(self) -> TurnEvents | None:
        """Returns a new follower if the agent announces its turns. That overrides `working`."""
        return None

    def environment(self) -> dict[str, str]:
        """Variables for the agent in the sandbox."""
        return {}

    def acp_command(self, place: Place) -> list[str] | None:
        """Returns the command that speaks the Agent Client Protocol on stdio, if there is one."""
        return None

    def is_process(self, argv: Sequence[str]) -> bool:
        """Whether a process with these arguments is this agent, or an interpreter that runs it."""
        names = [Path(each).name for each in argv[:2]]
        if names[:1] == [self.program]:
            return True
        if len(names) < 2 or not re.fullmatch(r"node|bun|(ba)?sh|python[0-9.]*", names[0]):
            return False
        npm_name = (self.package or "").removeprefix("npm:")
        return names[1] == self.program or f"/node_modules/{npm_name}/" in argv[1]

    def version(self, place: Place) -> str | None:
        """Returns the version of the program on the place's PATH, or None."""
        if not (program := shutil.which(self.program, path=place.env.get("PATH", ""))):
            return None
        try:
            done = subprocess.run(
                [program, "--version"],
                cwd=place.home,
                env=place.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        found = re.search(rb"\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?", done.stdout)
        return found[0].decode() if found and not done.returncode else None

    def dependency(self, place: Place) -> str | None:
        """Returns the package for mise to install, at the laptop's version if the laptop has it."""
        return self.package and f"{self.package}@{self.version(place) or 'latest'}"

    def count(self, bundle: Bundle) -> int:
        return len(self.messages(bundle))


def shell_line(place: Place, variables: Sequence[str], argv: Sequence[str]) -> str:
    """Returns `argv` as a shell line, preceded by those of `variables` that the place sets."""
    chosen = [f"{name}={shlex.quote(place.env[name])}" for name in variables if place.env.get(name)]
    return " ".join([*chosen, shlex.join(argv)])
