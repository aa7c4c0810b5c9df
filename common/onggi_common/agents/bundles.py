"""A bundle is a conversation in transit: a few named files, with no links or modes.

A bundle may come from a sandbox, so its id and file names are checked when it is created. Each
adapter also accepts only the names that its own format has.
"""

import base64
import json
import re
from dataclasses import dataclass, field

FORMAT = 1
MAX_BYTES = 256 * 2**20
MAX_FILES = 2000
MAX_ENCODED_BYTES = MAX_BYTES * 4 // 3 + 4 * 2**20

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_PART = re.compile(r"[^/\\\x00-\x1f\x7f\ud800-\udfff]{1,200}")


class AgentError(Exception):
    """An error whose message is shown to the user."""


class ImmovableError(AgentError):
    """This conversation cannot travel, though the agent could start a new one."""


def checked_id(text: object) -> str:
    """Returns the id if it is safe both as a file's name and as an argument."""
    if not isinstance(text, str) or not _ID.fullmatch(text):
        raise AgentError(f"{text!r:.80} cannot be the id of a conversation.")
    return text


def is_plain_path(name: str) -> bool:
    """Whether `name` stays below the folder that it is joined to."""
    parts = name.split("/")
    return len(parts) <= 8 and all(_PART.fullmatch(p) and p not in (".", "..") for p in parts)


def pack_files(files: dict[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def unpack_files(packed: dict[str, str]) -> dict[str, bytes]:
    return {name: base64.b64decode(text, validate=True) for name, text in packed.items()}


@dataclass(frozen=True)
class Bundle:
    agent: str
    id: str
    files: dict[str, bytes] = field(repr=False)

    def __post_init__(self) -> None:
        checked_id(self.agent)
        checked_id(self.id)
        if len(self.files) > MAX_FILES or sum(map(len, self.files.values())) > MAX_BYTES:
            raise too_large()
        for name in self.files:
            if not is_plain_path(name):
                raise AgentError(f"A conversation cannot have a file named {name!r:.80}.")

    def encode(self) -> bytes:
        files = pack_files(self.files)
        document = {"format": FORMAT, "agent": self.agent, "id": self.id, "files": files}
        return json.dumps(document).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Bundle":
        if len(data) > MAX_ENCODED_BYTES:
            raise too_large()
        try:
            document = json.loads(data)
            if document["format"] != FORMAT:
                raise AgentError("The conversation was packed by another version of Onggi.")
            return cls(document["agent"], document["id"], unpack_files(document["files"]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise AgentError("The conversation arrived damaged. Try again.") from None


def too_large() -> AgentError:
    return ImmovableError(f"The conversation is over {MAX_BYTES >> 20} MiB or {MAX_FILES} files.")
