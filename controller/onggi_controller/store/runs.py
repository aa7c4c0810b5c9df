"""The queries that list, start and resume runs. `run_mirror` records their progress."""

import time
from collections.abc import Sequence

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session as Transaction

from onggi_common.sandbox import SANDBOX_HOME
from onggi_controller.errors import (
    AmbiguousError,
    ConflictError,
    ForbiddenError,
    NoRoomError,
    NotFoundError,
)
from onggi_controller.store import roles, sessions, usage, workspaces
from onggi_controller.store.tables import (
    VISIBLE,
    Run,
    RunEvent,
    RunPatch,
    RunTag,
    Workspace,
)
from onggi_schema.api.runs import NewRun, RunOptions
from onggi_schema.api.sharing import Role

MAX_RUNNING = 20  # in one workspace
_PAGE_EVENTS, _PAGE_BYTES = 1000, 2 * 2**20


def find(db: Transaction, run_id: str) -> Run | None:
    return db.scalar(select(Run).filter_by(id=run_id))


def get(db: Transaction, run_id: str) -> Run:
    if not (run := find(db, run_id)) or run.deleted:
        raise NotFoundError("that run did not start, or was deleted; `onggi runs` lists yours")
    return run


def _listed(user_id: str) -> Select[Run]:
    """Access to a run follows its workspace. After a deletion, teammates keep only their own."""
    shared = roles.shared_with(user_id) & (VISIBLE | (Run.owner_id == user_id))
    existing = select(Run).filter_by(deleted=False).join(Workspace)
    return existing.where((Workspace.owner_id == user_id) | shared)


def reached(db: Transaction, reference: str, user_id: str) -> tuple[Run, Role]:
    """Finds a run by its id or a prefix of that. To a user with no role, it does not exist."""
    begins = Run.id.startswith(reference.lower(), autoescape=True)
    found = db.scalars(_listed(user_id).where(begins).limit(20)).all()
    if not found:
        raise NotFoundError(f"no run matches {reference}; `onggi runs` lists yours")
    if len(found) > 1:
        raise AmbiguousError(reference, {each.id: each.status for each in found})
    workspace = workspaces.find(db, found[0].workspace_id)
    if not (role := workspace and roles.of(db, workspace, user_id)):
        raise workspaces.missing()
    return found[0], role


def page(
    db: Transaction,
    user_id: str,
    workspace_id: str | None,
    tags: Sequence[tuple[str, str]],
    before: int,
    limit: int,
) -> tuple[Sequence[Run], str]:
    """A page, newest first, and the cursor of the next one or an empty string."""
    query = _listed(user_id).order_by(Run.number.desc())
    if workspace_id:
        query = query.where(Run.workspace_id == workspace_id)
    if before:
        query = query.where(Run.number < before)
    for key, value in tags:
        query = query.where(Run.tags.any(key=key, value=value))
    found = db.scalars(query.limit(limit + 1)).all()
    return found[:limit], str(found[limit - 1].number) if len(found) > limit else ""


def log(db: Transaction, run_id: str, offset: int | None) -> tuple[Run, Sequence[str]]:
    """The run, and a page of its events as JSON."""
    run = get(db, run_id)
    if offset is None or offset >= run.events:
        return run, []
    page_end = db.get_one(RunEvent, (run_id, offset)).log_bytes + _PAGE_BYTES
    lines = select(RunEvent.line).where(
        RunEvent.run_id == run_id,
        RunEvent.number.between(offset, min(offset + _PAGE_EVENTS, run.events) - 1),
        RunEvent.log_bytes <= page_end,
    )
    return run, db.scalars(lines.order_by(RunEvent.number)).all()


def patch(db: Transaction, run_id: str) -> bytes | None:
    return db.scalar(select(RunPatch.content).filter_by(run_id=run_id))


def erase(db: Transaction, run_id: str) -> None:
    """Deletes the run's options, log and patch. Its usage still counts."""
    run = get(db, run_id)
    if run.status == "running":
        raise ConflictError("that run is still running; cancel it first")
    for table in (RunEvent, RunPatch):
        db.execute(delete(table).filter_by(run_id=run.id))
    run.deleted, run.following = True, False
    run.request, run.reason, run.note, run.conversation = {}, "", "", None


def claimed(db: Transaction, run_id: str, user_id: str) -> Run | None:
    """The user's run with this id, or None if they may create it."""
    run = find(db, run_id)
    if run and run.owner_id != user_id:
        raise ConflictError("another user has a run with that id")
    if run and run.deleted:
        raise ConflictError("a run with that id was deleted; choose another id")
    return run


def add(db: Transaction, run_id: str, user_id: str, wanted: NewRun, seconds: float) -> Run:
    """Adds the run, or returns the one that an earlier try of the same request added."""
    if existing := claimed(db, run_id, user_id):
        return existing
    if workspaces.reached(db, wanted.workspace, user_id, "guest")[1] != "owner":
        if wanted.remove:
            raise ForbiddenError("only the workspace's owner can have a run remove it")
        wanted = wanted.model_copy(update={"model_hosts": []})  # a guest opens no host
    workspace = _with_room(db, wanted.workspace)
    if wanted.remove and (workspace.used or other_use(db, workspace.id, run_id)):
        raise ConflictError(
            "something has already run in that workspace, and a run removes only one that was "
            "made for it"
        )
    cwd = wanted.cwd or workspace.directory or SANDBOX_HOME
    run = Run(
        id=run_id,
        owner_id=user_id,
        workspace_id=workspace.id,
        workspace_name=workspace.name,
        request=wanted.model_dump(mode="json", include=set(RunOptions.model_fields)) | {"cwd": cwd},
        tags=[RunTag(key=key, value=value) for key, value in wanted.tags.items()],
        expected_until=time.time() + seconds,
    )
    usage.charge(run, user_id)
    db.add(run)
    gather_hosts(db, workspace)
    return run


def reopen(db: Transaction, run_id: str, user_id: str, seconds: float) -> Run:
    run = get(db, run_id)
    if run.status == "running":
        raise ConflictError("that run is still running")
    workspace = _with_room(db, run.workspace_id)
    usage.charge(run, user_id)
    run.status, run.reason, run.note, run.finished_at = "running", "", "", None
    run.leg, run.following, run.expected_until = run.leg + 1, True, time.time() + seconds
    gather_hosts(db, workspace)
    return run


def arrived(db: Transaction, seen: Run) -> Run:
    """Records that the sandbox has received the call that starts this leg."""
    run = get(db, seen.id)
    if run.leg == seen.leg:
        run.expected_until = 0
    workspace = workspaces.find(db, run.workspace_id)
    if workspace and workspace.observed != "deleted":
        workspace.used = True
        workspace.directory = workspace.directory or run.options.cwd
    return run


def take_back(db: Transaction, seen: Run, before: Run | None) -> None:
    """Undoes a leg that the sandbox refused. A new run is deleted."""
    run = find(db, seen.id)
    if not run or run.leg != seen.leg or not run.expected_until:
        return
    if before:
        for name in ("status", "reason", "note", "finished_at", "following", "expected_until"):
            setattr(run, name, getattr(before, name))
        usage.take_back_charge(run)
    else:
        db.delete(run)
    gather_hosts(db, workspaces.get(db, run.workspace_id))


def gather_hosts(db: Transaction, workspace: Workspace) -> None:
    """Sets the workspace's `run_hosts` to the model hosts of its running runs."""
    db.flush()
    requests = select(Run.request).filter_by(workspace_id=workspace.id, status="running")
    hosts = sorted({host for request in db.scalars(requests) for host in request["model_hosts"]})
    if hosts != workspace.run_hosts:
        workspace.run_hosts = hosts
        workspace.generation += 1


def other_use(db: Transaction, workspace_id: str, run_id: str) -> str:
    """Says what else has used the workspace, or returns "" if only this run has."""
    if not all(map(sessions.startup_part, sessions.of(db, [workspace_id]))):
        return "it has a session"
    others = select(Run.id).where(Run.workspace_id == workspace_id, Run.id != run_id)
    return "another run has used it" if db.scalar(others.limit(1)) else ""


def _with_room(db: Transaction, workspace_id: str) -> Workspace:
    workspace = workspaces.kept(db, workspace_id)
    running = select(func.count(Run.id)).filter_by(workspace_id=workspace_id, status="running")
    if (db.scalar(running) or 0) >= MAX_RUNNING:
        raise NoRoomError(f"a workspace runs at most {MAX_RUNNING} runs at once; cancel one")
    return workspace
