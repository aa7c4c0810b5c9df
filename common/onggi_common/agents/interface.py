"""What Onggi needs to know of a coding agent.

Out:   latest, export, settings, model_access, dependency     on the laptop
       seed, import_bundle, command, environment              in the sandbox
Back:  directories, conversations and export in the sandbox; then messages, disarm, renamed (to
       keep both), import_bundle and home_command on the laptop

Whatever goes wrong for a reason that the user can mend is an AgentError.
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
    """From the adapter and the user's own settings, never from a repository."""

    url: str  # The model's base URL.
    variable: str  # Holds the key's placeholder in the sandbox.
    key: str | None = field(default=None, repr=False)
    source: str = ""  # Where the key was found, such as "$OPENAI_API_KEY" or a file.
    advice: str = ""  # With no key: how to get one. For a subscription, its long-lived token.
    subscription: bool = False


@dataclass(frozen=True)
class Headless:
    """One turn with no terminal. On `stdin`, a prompt can be long, and is never a flag."""

    argv: list[str]
    stdin: str = ""
    reader: Reader | None = None  # With none, the output is plain and the exit code decides.


class Adapter(ABC):
    name: str  # As in --agent.
    title: str  # As its makers write it.
    program: str
    package: str | None = None  # For mise, without a version.
    acp_dependencies: tuple[str, ...] = ()  # For mise, if another program speaks ACP for it.
    # Names a folder that is wholly the agent's, and so stays home if a project holds it.
    home_variable: str | None = None
    # Where a project may hold its keys and logins, as exclude patterns.
    secret_files: tuple[str, ...] = ()
    # The names of a project's files and folders from which it runs hooks, servers or extensions.
    runnable_settings: tuple[str, ...] = ()

    @abstractmethod
    def conversations(self, place: Place) -> Iterator[Conversation]:
        """Those of the directory that have a message, latest first."""

    @abstractmethod
    def directories(self, place: Place) -> Iterator[str]:
        """Every one in which it has a conversation, perhaps more than once."""

    @abstractmethod
    def export(self, place: Place, id: str) -> Bundle | None:
        """None if there is no such conversation. An empty or damaged one is an AgentError."""

    @abstractmethod
    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        """Store it for `place.cwd`, over any copy with its id. A note adds at most one message."""

    @abstractmethod
    def messages(self, bundle: Bundle) -> list[str]:
        """A fingerprint of each message, which import, `disarm` and `renamed` leave alone."""

    @abstractmethod
    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        """The same conversation under another id, which is a UUID, to keep beside the first."""

    @abstractmethod
    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        """A sandbox's bundle, less what would make the agent here act or change its provider.

        `own` is the copy at `place`, if there is one.
        """

    @abstractmethod
    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        """Resumes the conversation in the sandbox's terminal; with None, starts a new one."""

    @abstractmethod
    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        """Continues the conversation for one turn; with None, starts a new one."""

    @abstractmethod
    def home_command(self, place: Place, conversation: Conversation) -> str:
        """The shell line that resumes it on the laptop."""

    @abstractmethod
    def settings(self, place: Place) -> dict[str, bytes]:
        """The user's safe settings, free of keys, by their paths under the sandbox's home."""

    @abstractmethod
    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        """For the model that `bundle`, or a new conversation, would use. None if it is unknown."""

    @abstractmethod
    def working(self, place: Place, id: str | None = None) -> bool:
        """Whether a running agent is mid-turn, in `id` or else the latest conversation."""

    def latest(self, place: Place) -> Conversation | None:
        return next(self.conversations(place), None)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        """Patterns for the user's own keys and logins, by the folder that holds them."""
        return {}

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        """In the sandbox: write `settings`, and whatever keeps wizards and trust questions away."""
        for name, content in settings.items():
            write_below(place.home, name, content)

    def environment(self) -> dict[str, str]:
        """Variables for the agent in the sandbox."""
        return {}

    def acp_command(self, place: Place) -> list[str] | None:
        """Speaks the Agent Client Protocol on its standard streams. None if it cannot."""
        return None

    def is_process(self, argv: Sequence[str]) -> bool:
        """Whether a process with these arguments is this agent, or a script runner with it."""
        names = [Path(each).name for each in argv[:2]]
        if names[:1] == [self.program]:
            return True
        if len(names) < 2 or not re.fullmatch(r"node|bun|(ba)?sh|python[0-9.]*", names[0]):
            return False
        npm_name = (self.package or "").removeprefix("npm:")
        return names[1] == self.program or f"/node_modules/{npm_name}/" in argv[1]

    def version(self, place: Place) -> str | None:
        """Of the program on the place's PATH."""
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
        """What mise installs, at the laptop's version if it has one."""
        return self.package and f"{self.package}@{self.version(place) or 'latest'}"

    def count(self, bundle: Bundle) -> int:
        return len(self.messages(bundle))


def shell_line(place: Place, variables: Sequence[str], argv: Sequence[str]) -> str:
    """`argv` for a shell, after those of `variables` that the place sets."""
    chosen = [f"{name}={shlex.quote(place.env[name])}" for name in variables if place.env.get(name)]
    return " ".join([*chosen, shlex.join(argv)])
