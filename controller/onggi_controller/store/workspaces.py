"""The queries that find and change workspaces for users. `sandboxes` has the reconciler's."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, NotFoundError
from onggi_controller.store import audit, quotas, roles, snapshot_garbage, warm_pool
from onggi_controller.store.names import STEM_LENGTH, numbered_if_taken
from onggi_controller.store.tables import VISIBLE, User, Workspace
from onggi_schema.api.sharing import Role

MAX_GIT_HOSTS = 50
# Built once, since nearly every request runs it, and building costs as much as running.
_BY_ID = select(Workspace).filter_by(id=bindparam("id"))


def find(db: Transaction, workspace_id: str) -> Workspace | None:
    return db.scalar(_BY_ID, {"id": workspace_id})


def undestroyed(db: Transaction, workspace_id: str) -> Workspace:
    """Like `get`, but also finds a workspace in the trash, which no route may act on."""
    workspace = find(db, workspace_id)
    if not workspace or workspace.observed == "deleted":
        raise missing()
    return workspace


def get(db: Transaction, workspace_id: str) -> Workspace:
    if (workspace := undestroyed(db, workspace_id)).deleted_at:
        raise missing()
    return workspace


def reached(
    db: Transaction, workspace_id: str, user_id: str, needed: Role
) -> tuple[Workspace, Role]:
    """The access check. To a user with no role, a workspace looks like one that does not exist."""
    workspace = get(db, workspace_id)
    if not (role := roles.of(db, workspace, user_id)):
        raise missing()
    roles.require(role, needed)
    return workspace, role


def owned(db: Transaction, workspace_id: str, user_id: str) -> Workspace:
    return reached(db, workspace_id, user_id, "owner")[0]


def missing() -> NotFoundError:
    return NotFoundError("there is no such workspace; `onggi remote-sessions` lists yours")


def _listed(whose: ColumnElement[bool]) -> Select[Workspace]:
    return select(Workspace).where(whose, VISIBLE).order_by(Workspace.number)


def _named(name: str) -> ColumnElement[bool]:
    """Matches a name ignoring case, as the index does."""
    return func.lower(Workspace.name) == func.lower(name)


def page(
    db: Transaction, user_id: str, after: int, limit: int, *, shared_too: bool = False
) -> tuple[Sequence[Workspace], str]:
    """A page, and the cursor of the next one or an empty string."""

    def first(whose: ColumnElement[bool]) -> Sequence[Workspace]:
        return db.scalars(_listed(whose).where(Workspace.number > after).limit(limit + 1)).all()

    # These are two queries, because with OR the database would sort all that the user owns.
    own = first(Workspace.owner_id == user_id)
    shared = first(roles.shared_with(user_id)) if shared_too else ()
    found = sorted({*own, *shared}, key=lambda each: each.number)
    return found[:limit], str(found[limit - 1].number) if len(found) > limit else ""


def matching(db: Transaction, user_id: str, reference: str) -> Sequence[Workspace]:
    """Finds the workspaces that a REF could mean: by id, else by name, else by a prefix of the id.

    The user's own come first, so that nobody can capture a REF by sharing a workspace of that name.
    """
    by_id = db.scalar(_listed(Workspace.id == reference.lower()))
    if by_id and roles.of(db, by_id, user_id):
        return [by_id]
    own, shared = Workspace.owner_id == user_id, roles.shared_with(user_id)
    owner, _, name = reference.partition("/")
    loosely = (
        # With a bare `name = ?`, SQLite would rewrite lower(name) and miss its index.
        _named(reference) & (Workspace.name.concat("") == reference),
        _named(reference),
        Workspace.id.startswith(reference.lower(), autoescape=True),
    )
    for condition in (
        *(own & each for each in loosely),
        (own | shared) & Workspace.owner.has(name=owner) & (Workspace.name == name),
        *(shared & each for each in loosely),
    ):
        if found := db.scalars(_listed(condition).limit(20)).all():
            return found
    return []


def claimed(db: Transaction, workspace_id: str, user_id: str) -> Workspace | None:
    """The user's workspace with this id, or None if they may create it."""
    workspace = find(db, workspace_id)
    if workspace and workspace.owner_id != user_id:
        if not workspace.deleted_at and (role := roles.of(db, workspace, user_id)):
            roles.require(role, "owner")
        raise ConflictError("another user has a workspace with that id")
    if workspace and workspace.in_trash:
        raise NotFoundError(
            f"that workspace was deleted; `onggi restore {workspace_id}` brings it back"
        )
    if workspace and workspace.desired == "deleted":
        raise NotFoundError("that workspace was deleted, and its id cannot be used again")
    return workspace


def create(db: Transaction, owner_id: str, workspace: Workspace, *, unique_name: bool) -> Workspace:
    """Adds the workspace, or returns the one that an earlier try of the same request added."""
    if existing := claimed(db, workspace.id, owner_id):
        return existing
    owner = db.get_one(User, owner_id)
    quotas.admit_new(db, owner, workspace)
    if unique_name:
        workspace.name = free_name(db, owner_id, workspace.name)
    # The sandbox id is never the client's id, which could name a volume that the store has
    # forgotten.
    workspace.sandbox_id = str(uuid.uuid4())
    warm_pool.claim(db, workspace)
    workspace.owner = owner
    db.add(workspace)
    return workspace


def free_name(db: Transaction, owner_id: str, wanted: str) -> str:
    names = _listed(Workspace.owner_id == owner_id).with_only_columns(Workspace.name)
    if db.scalar(names.where(_named(wanted)).limit(1)) is None:
        return wanted
    alike = Workspace.name.istartswith(wanted[:STEM_LENGTH], autoescape=True)
    return numbered_if_taken(wanted, db.scalars(names.where(alike)))


def change(db: Transaction, /, workspace_id: str, **values: Any) -> Workspace:
    workspace = get(db, workspace_id)
    for name, value in values.items():
        setattr(workspace, name, value)
    return workspace


def kept(db: Transaction, workspace_id: str) -> Workspace:
    workspace = get(db, workspace_id)
    if workspace.desired == "deleted":
        raise NotFoundError("that workspace is being deleted")
    return workspace


def wake(db: Transaction, workspace_id: str) -> Workspace:
    workspace = kept(db, workspace_id)
    if workspace.desired != "running" or workspace.observed == "failed":
        if workspace.owner:
            quotas.admit_waking(db, workspace.owner, workspace)
        cancel_archiving(db, workspace)
        if workspace.observed == "hibernated":
            workspace.proven_instance = ""  # a sandbox that is up for packing is proven again
        elif workspace.observed == "archived" and not workspace.has_volume:
            # The new volume gets a new id, so that a store restored from a backup has no claim on
            # it.
            workspace.sandbox_id = str(uuid.uuid4())
        workspace.desired, workspace.observed = "running", "starting"
        workspace.starting_since, workspace.start_attempts = time.time(), 0
        workspace.message, workspace.stopped_at = "", None
        workspace.last_active_at = time.time()
        workspace.generation += 1
    return workspace


def cancel_archiving(db: Transaction, workspace: Workspace) -> None:
    """Call this in the transaction that wakes it, so that a stale copy never replaces a volume."""
    snapshot_garbage.drop(db, workspace.archiving)
    workspace.archiving = ""


def hibernate(
    db: Transaction, workspace_id: str, reason: str, if_generation: int | None = None
) -> Workspace:
    workspace = kept(db, workspace_id)
    # An owner's request replaces a pending stop for idleness, which could still be cancelled.
    insists = workspace.observed == "ready" and if_generation is None
    wanted = workspace.desired == "running" or (insists and workspace.last_stop != reason)
    if not wanted or if_generation not in (None, workspace.generation):
        return workspace
    if workspace.install_phase == "open":
        raise ConflictError(
            "it is installing its dependencies, which cannot be resumed; wait until it is ready"
        )
    workspace.desired, workspace.last_stop = "hibernated", reason
    workspace.generation += 1
    assert workspace.owner_id
    audit.record(db, workspace.owner_id, "workspace.hibernate", workspace_id, {"reason": reason})
    return workspace


def hibernate_all(db: Transaction, reason: str) -> None:
    for workspace in db.scalars(select(Workspace).filter_by(desired="running")).all():
        workspace.desired, workspace.last_stop = "hibernated", reason
        workspace.generation += 1


def mark_used(db: Transaction, workspace_id: str) -> None:
    kept(db, workspace_id).used = True


def set_git_host(db: Transaction, workspace_id: str, host: str, *, allowed: bool) -> bool:
    """Allows a git host outside the policy, or withdraws that. Returns True if it is a change."""
    workspace = get(db, workspace_id)
    if (host in workspace.git_hosts) == allowed:
        return False
    if allowed and len(workspace.git_hosts) >= MAX_GIT_HOSTS:
        raise ConflictError(f"a workspace can clone from at most {MAX_GIT_HOSTS} hosts")
    workspace.git_hosts = sorted(set(workspace.git_hosts) ^ {host})
    workspace.generation += 1
    return True
