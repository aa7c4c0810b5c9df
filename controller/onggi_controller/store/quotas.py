"""Quotas of organizations and users. A check and the write that it admits share a transaction.

A workspace counts until it is deleted. Its disk counts unless it is archived, and its CPU and
memory count while it runs. The trash may use the rest of a quota, and is purged when a workspace
needs that room.
"""

from collections.abc import Callable
from dataclasses import asdict

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import NoRoomError
from onggi_controller.store import purges
from onggi_controller.store.tables import IN_TRASH, VISIBLE, User, Workspace
from onggi_schema.quantities import from_bytes, from_millis

# By kind: `count`, `cpu_millicores`, `memory_bytes` and `disk_bytes`. No limit is an absent key.
Amounts = dict[str, int]
_Room = tuple[ColumnElement[bool], Amounts]

_WORDING: dict[str, tuple[str, Callable[[int], str], str]] = {
    "count": ("workspaces", str, "delete a workspace"),
    "cpu_millicores": ("CPU", from_millis, "hibernate or delete a workspace, or ask for less"),
    "memory_bytes": ("memory", from_bytes, "hibernate or delete a workspace, or ask for less"),
    "disk_bytes": ("disk", from_bytes, "archive or delete a workspace, or ask for less"),
}
_ALIKE = (
    Workspace.desired,
    Workspace.observed,
    Workspace.cpu_millicores,
    Workspace.memory_bytes,
    Workspace.disk_bytes,
)


def _usage(
    db: Transaction, whose: ColumnElement[bool], which: ColumnElement[bool] = VISIBLE
) -> Amounts:
    # The database only counts. Summing the largest sizes there would overflow its integers.
    counted = select(func.count(), *_ALIKE).join(User).group_by(*_ALIKE)
    used = dict.fromkeys(_WORDING, 0)
    for count, desired, observed, cpu, memory, disk in db.execute(counted.where(whose, which)):
        used["count"] += count
        if desired == "running" and observed != "failed":
            used["cpu_millicores"] += count * cpu
            used["memory_bytes"] += count * memory
        if observed != "archived":
            used["disk_bytes"] += count * disk
    return used


def _scopes(user: User) -> list[tuple[str, ColumnElement[bool], Amounts]]:
    organization = user.organization
    return [
        ("your organization", User.organization_id == organization.id, organization.quota),
        ("your account", User.id == user.id, organization.user_quota | user.quota),
    ]


def usage_and_limits(db: Transaction, user_id: str) -> list[tuple[Amounts, Amounts]]:
    """Returns the usage and the limits of the organization, and then of the user."""
    return [(_usage(db, whose), limits) for _, whose, limits in _scopes(db.get_one(User, user_id))]


def admit_new(db: Transaction, owner: User, workspace: Workspace) -> None:
    wanted = asdict(workspace.shape) | {"count": 1}
    _push_out_trash(db, _admit(db, owner, wanted))


def admit_waking(db: Transaction, owner: User, workspace: Workspace) -> None:
    wanted = {"cpu_millicores": workspace.cpu_millicores, "memory_bytes": workspace.memory_bytes}
    if workspace.observed == "archived":
        wanted["disk_bytes"] = workspace.disk_bytes
    _push_out_trash(db, _admit(db, owner, wanted))


def admit_restoring(db: Transaction, workspace: Workspace) -> None:
    """A restored workspace takes no more room than in the trash, so nothing is purged for it."""
    assert workspace.owner
    held = _usage(db, Workspace.id == workspace.id, IN_TRASH)
    _admit(db, workspace.owner, {kind: amount for kind, amount in held.items() if amount})


def admit_transfer(db: Transaction, recipient: User, workspace: Workspace) -> None:
    """Checks only the recipient's own quota. A transfer never purges the recipient's trash."""
    _, whose, limits = _scopes(recipient)[1]
    used, wanted = _usage(db, whose), _usage(db, Workspace.id == workspace.id)
    for kind, most in limits.items():
        if wanted[kind] and used[kind] + wanted[kind] > most:
            raise NoRoomError(
                f"quota exceeded: {recipient.name} has no room for it in their quota of "
                f"{_WORDING[kind][0]}; ask them to make some"
            )


def _admit(db: Transaction, user: User, wanted: Amounts) -> list[_Room]:
    """Checks both quotas. Returns what would be left of the organization's, and of the user's."""
    rooms = []
    for who, whose, limits in _scopes(user):
        limited = [kind for kind in wanted if kind in limits]
        used = _usage(db, whose) if limited else {}
        for kind in limited:
            if used[kind] + wanted[kind] > limits[kind]:
                what, spell, advice = _WORDING[kind]
                now, most, more = (
                    spell(n) if n else "0" for n in (used[kind], limits[kind], wanted[kind])
                )
                raise NoRoomError(
                    f"quota exceeded: {who} uses {now} of {most} {what}, and this needs {more} "
                    f"more; {advice}"
                )
        rooms.append((whose, {kind: limits[kind] - used[kind] - wanted[kind] for kind in limited}))
    return rooms


def _push_out_trash(db: Transaction, rooms: list[_Room]) -> None:
    # The user's quota comes first, since what is purged for it may also satisfy the organization's.
    for whose, room in reversed(rooms):
        for kind, holding in (("disk_bytes", Workspace.observed != "archived"), ("count", true())):
            while kind in room and _usage(db, whose, IN_TRASH)[kind] > room[kind]:
                purges.purge_next(db, "the quota", whose, holding)
