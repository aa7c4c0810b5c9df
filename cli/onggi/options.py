"""The options that a message can tell the user to pass.

The command line and the SDK spell an option differently: `--allow-dirty` and `allow_dirty=True`.
So code that both use builds a message from text and `Option`s, and the front end spells those.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto


class Option(Enum):
    ACCEPT_POLICY = auto()
    AGENT = auto()
    ALLOW_DIRTY = auto()
    BRANCH = auto()
    COMMAND = auto()
    FORCE = auto()
    FORWARD_GIT_TOKEN = auto()
    FORWARD_MODEL_KEY = auto()
    GIT_REPO = auto()
    GIT_TOKEN_ENV = auto()
    INCLUDE = auto()
    MAX_TURNS = auto()
    MODEL_KEY_ENV = auto()
    NO_MODEL_KEY = auto()
    REMOVE = auto()
    SECRET = auto()
    SKIP_SESSION = auto()
    TEMPLATE = auto()
    TIMEOUT = auto()
    TOKENS = auto()
    UNTIL = auto()
    WORKSPACE = auto()
    YES = auto()


Part = str | Option
Spelling = Callable[[Option], str]

_IRREGULAR_FLAGS = {
    Option.ACCEPT_POLICY: "--yes",
    Option.COMMAND: "after --",
    Option.FORWARD_GIT_TOKEN: "--yes",
    Option.FORWARD_MODEL_KEY: "--yes",
    Option.REMOVE: "--rm",
}


def as_flag(option: Option) -> str:
    """Gives the command line's spelling. `sdk/spelling.py` has the SDK's."""
    return _IRREGULAR_FLAGS.get(option) or f"--{option.name.lower().replace('_', '-')}"


def spell(parts: Iterable[Part], spelling: Spelling) -> str:
    return "".join(spelling(each) if isinstance(each, Option) else str(each) for each in parts)
