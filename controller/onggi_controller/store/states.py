"""A workspace's states, and the transitions that are allowed between them.

A workspace has two states. `desired` is what its owner or the server wants, and requests change it.
`observed` is how far the reconciler has got. The `Workspace` table passes every assignment to
either column through `transition`, so a change that is not listed here rolls its transaction back.
"""

from collections.abc import Mapping
from typing import Literal, TypeVar

Desired = Literal["running", "hibernated", "deleted"]
Observed = Literal["starting", "ready", "hibernated", "archived", "failed", "deleted"]

DESIRED_TRANSITIONS: Mapping[Desired, Mapping[Desired, str]] = {
    "running": {
        "hibernated": "it is hibernated, idle, archived or trashed, or its machine restarted",
        "deleted": "it is purged, or the warm pool no longer needs it",
    },
    "hibernated": {
        "running": "it is woken",
        "deleted": "it is purged",
    },
    "deleted": {},
}

OBSERVED_TRANSITIONS: Mapping[Observed, Mapping[Observed, str]] = {
    "starting": {
        "ready": "its sandbox runs, and its fence is proven",
        "hibernated": "it was stopped before it was ready",
        "archived": "it was archived while a snapshot still had its files",
        "failed": "it did not start, install or restore",
        "deleted": "its sandbox and volume were destroyed",
    },
    "ready": {
        "starting": "its sandbox ended and is restarted, or a wake overtook a pending stop",
        "hibernated": "its sandbox was stopped, or its machine restarted",
        "failed": "its volume is missing, or the runtime failed permanently",
        "deleted": "its sandbox and volume were destroyed",
    },
    "hibernated": {
        "starting": "it is woken",
        "archived": "a snapshot replaced its volume",
        "deleted": "its volume was destroyed",
    },
    "archived": {
        "starting": "it is woken, and is restored from its snapshot",
        "deleted": "its snapshot was dropped",
    },
    "failed": {
        "starting": "it is woken, which tries again",
        "hibernated": "it was hibernated or trashed",
        "archived": "it was archived while a snapshot still had its files",
        "deleted": "its sandbox and volume were destroyed",
    },
    "deleted": {},
}

_State = TypeVar("_State", Desired, Observed)


class IllegalTransitionError(Exception):
    """The code tried a change of state that the tables here do not allow."""


def transition(
    allowed: Mapping[_State, Mapping[_State, str]], old: _State | None, new: _State
) -> _State:
    """Returns `new` if a workspace may go there. `old` is None for a row that is being created."""
    if new not in allowed or (old is not None and new != old and new not in allowed[old]):
        raise IllegalTransitionError(f"a workspace cannot go from {old} to {new}")
    return new
