"""The sessions of each workspace, so that listing them wakes nothing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import ConflictError, NotFoundError, RefusedError
from onggi_controller.store import workspaces
from onggi_controller.store.tables import Session

MAX_TERMINALS, MAX_ACP = 64, 256


def of(db: Transaction, workspace_ids: Sequence[str]) -> Sequence[Session]:
    query = select(Session).where(Session.workspace_id.in_(workspace_ids))
    return db.scalars(query.order_by(Session.started_at)).all()


def is_acp(session: Session) -> bool:
    return session.request.get("agent_mode") == "ACP"


def startup_part(session: Session) -> str | None:
    """Gives `install`, `setup` or a service's name for its tab, and None for a user's session."""
    return session.request.get("startup")


def workspaces_with_acp(db: Transaction) -> Sequence[str]:
    query = select(Session.workspace_id).where(Session.request["agent_mode"].as_string() == "ACP")
    return db.scalars(query.distinct()).all()


def get(db: Transaction, workspace_id: str, name: str) -> Session:
    if not (session := db.get(Session, (workspace_id, name))):
        raise NotFoundError(f"there is no session named {name}")
    return session


def check_free(db: Transaction, workspace_id: str, name: str) -> None:
    if db.get(Session, (workspace_id, name)):
        raise ConflictError(f"there is already a session named {name}")


def add(db: Transaction, workspace_id: str, name: str, request: dict[str, Any]) -> Session:
    check_free(db, workspace_id, name)
    session = Session(workspace_id=workspace_id, name=name, request=request)
    most, kind = (MAX_ACP, "ACP sessions") if is_acp(session) else (MAX_TERMINALS, "terminals")
    if sum(is_acp(each) == is_acp(session) for each in of(db, [workspace_id])) >= most:
        raise RefusedError(f"a workspace may have {most} {kind}; end one first")
    workspaces.mark_used(db, workspace_id)
    workspace = workspaces.get(db, workspace_id)
    workspace.directory = workspace.directory or request["cwd"]
    db.add(session)
    _gather_model_hosts(db, workspace_id)
    return session


def set_startup_tabs(
    db: Transaction,
    workspace_id: str,
    names: Mapping[str, str],
    started: Collection[str],
    request: dict[str, Any],
) -> None:
    """`names` has the tab of each part that has one. These tabs do not count as a use."""
    workspaces.kept(db, workspace_id)
    for row in of(db, [workspace_id]):
        if (part := startup_part(row)) and (part in started or part not in names):
            db.delete(row)
    db.flush()
    for part, name in names.items():
        if not db.get(Session, (workspace_id, name)):
            marked = request | {"startup": part}
            db.add(Session(workspace_id=workspace_id, name=name, request=marked))
            db.flush()


def remove(db: Transaction, workspace_id: str, name: str) -> None:
    db.execute(delete(Session).filter_by(workspace_id=workspace_id, name=name))
    _gather_model_hosts(db, workspace_id)


def _gather_model_hosts(db: Transaction, workspace_id: str) -> None:
    db.flush()
    requests = [each.request for each in of(db, [workspace_id])]
    hosts = sorted({host for request in requests for host in request.get("model_hosts", ())})
    workspace = workspaces.get(db, workspace_id)
    if hosts != workspace.model_hosts:
        workspace.model_hosts = hosts
        workspace.generation += 1


def save_states(db: Transaction, sessions: Iterable[Session]) -> None:
    for each in sessions:
        # The start time distinguishes it from a later session of the same name.
        same = {"workspace_id": each.workspace_id, "name": each.name, "started_at": each.started_at}
        # A slower listing must not undo an exit that another stored. Only ACP agents restart.
        if each.exit_code is None and not is_acp(each):
            same["exit_code"] = None
        db.execute(
            update(Session)
            .filter_by(**same)
            .values(
                exit_code=each.exit_code,
                out_of_memory=each.out_of_memory,
                agent_running=each.agent_running,
                last_activity_at=each.last_activity_at,
                finished_at=each.finished_at,
            )
        )
