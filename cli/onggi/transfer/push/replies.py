"""The client of `onggi_worker.trees`, and the checks on its replies.

The sandbox may choose among what was offered, and can ask for nothing else.
"""

import contextlib
import re
from collections.abc import Iterator

from onggi.connection.helper import Helper, malformed_reply
from onggi.errors import OnggiError, UsageError
from onggi.options import Option
from onggi.text import listing
from onggi.transfer.errors import USE_ANOTHER_WORKSPACE
from onggi_common.helpers import Message
from onggi_common.trees.state import State

_MESSAGE_CHARACTERS = 2000


class PushHelper(Helper):
    module = "onggi_worker.trees"
    # A reply names some of what the sandbox has, and at most what was offered. The sender raises
    # this limit by the size of its offer.
    most_reply_bytes = 16 * 2**20
    advice = ""  # `send_resuming` tries again by itself.

    def read(self) -> Message:
        reply = super().read()
        if "refusal" in reply:
            joining = "If this is a clone of that project, run `onggi pull REF` here first."
            raise UsageError(_text(reply["refusal"]), *USE_ANOTHER_WORKSPACE, f" {joining}")
        return reply


def refuse_conflicts(reply: Message) -> None:
    if "conflicts" not in reply:
        return
    with _well_formed():
        names = [_text(name) for name in reply["conflicts"]]
    raise OnggiError(
        f"These changed both here and in the workspace, so nothing was changed:\n{listing(names)}\n"
        "Run `onggi pull` to merge the two, or undo the change at one end, then teleport again. "
        "Or leave out ",
        Option.WORKSPACE,
        " to get a new workspace.",
    )


def needed(reply: Message, state: State) -> State:
    """Gives the part of our state that the sandbox asked for. Names that we lack are deletions."""
    with _well_formed():
        return {
            section: {name: state[section][name] for name in names if name in state[section]}
            for section, names in reply["need"].items()
            if section in state
        }


def commits(reply: Message, prefix: str) -> list[str]:
    with _well_formed():
        have = list(reply["have"].get(prefix, []))
        # The ids are passed to git, which would read anything else as a ref or an option.
        if not all(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit) for commit in have):
            raise malformed_reply()
        return have


def status(reply: Message, prefix: str) -> dict[str, str] | None:
    with _well_formed():
        if reply["status"] is None:
            return None
        return {path: _text(codes) for path, codes in reply["status"][prefix].items()}


def replaced(reply: Message) -> list[str]:
    """Gives the workspace's own work that the teleport replaced, and where each backup is."""
    with _well_formed():
        return [_text(line) for line in reply["replaced"]]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise malformed_reply()
    return value[:_MESSAGE_CHARACTERS]


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError) as error:
        raise malformed_reply() from error
