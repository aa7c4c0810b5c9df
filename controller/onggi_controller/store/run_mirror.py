"""The queries with which `background.run_mirror` records what a worker reports of a run.

Each write takes the row that it was based on, and does nothing if that row has changed since. So
any number of replicas may mirror one run.
"""

import time
from collections.abc import Sequence

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store import roles, runs, trash, usage, workspaces
from onggi_controller.store.run_events import RunReport, State, error_line, event_line
from onggi_controller.store.tables import Run, RunEvent, RunPatch, Workspace

MAX_LOG_BYTES = 64 * 2**20
MAX_EVENTS = 500_000
_CUT = f"the log was cut at its limit of {MAX_LOG_BYTES // 2**20} MiB or {MAX_EVENTS} events"
_DUE = (
    select(Run, Workspace)
    .join_from(Run, Workspace)
    .where(Run.following, (Run.status == "running") | (Workspace.observed == "ready"))
)


def due(db: Transaction) -> Sequence[str]:
    """The runs that are running, or whose sandbox is up again and has the rest of their log."""
    return db.scalars(_DUE.with_only_columns(Run.id)).all()


def if_due(db: Transaction, run_id: str) -> tuple[Run, Workspace] | None:
    found = db.execute(_DUE.where(Run.id == run_id)).first()
    return (found[0], found[1]) if found else None


def _current(db: Transaction, seen: Run) -> Run | None:
    run = runs.find(db, seen.id)
    same = run and run.following and (run.leg, run.position) == (seen.leg, seen.position)
    return run if same else None


def record(db: Transaction, seen: Run, report: RunReport) -> Run | None:
    """Stores the events and the counts. Only `finish` changes the status."""
    if not (run := _current(db, seen)):
        return None
    state = report.state
    if run.expected_until:
        runs.arrived(db, run)
    if run.status == "running":
        run.note = ""
    if state.tokens > run.tokens:
        usage.add_tokens(db, run.id, state.tokens - run.tokens)
    run.tokens, run.turns = max(run.tokens, state.tokens), max(run.turns, state.turns)
    run.conversation = state.conversation
    _append(db, run, report.events)
    run.position += len(report.events)
    if run.log_cut:
        run.position = max(run.position, state.events)
    return run


def _append(db: Transaction, run: Run, events: Sequence[object]) -> None:
    rows, now = [], time.time()
    for event in events:
        if run.log_cut:
            break
        line = event_line(event, run.events, now, run.turns)
        if run.log_bytes + len(line.encode()) > MAX_LOG_BYTES or run.events >= MAX_EVENTS:
            line, run.log_cut = error_line(_CUT, run.events, now, run.turns), True
        run.log_bytes += len(line.encode())
        rows.append(
            {"run_id": run.id, "number": run.events, "log_bytes": run.log_bytes, "line": line}
        )
        run.events += 1
    if rows:
        db.execute(insert(RunEvent), rows)


def note(db: Transaction, seen: Run, text: str) -> None:
    if (run := _current(db, seen)) and run.status == "running":
        run.note = text


def finish(db: Transaction, seen: Run, state: State, patch: bytes | None, problem: str) -> None:
    """Ends the run, stores its patch and acts on `remove`, all in one transaction.

    `problem` is why there is no patch, or else the work that the patch lacks.
    """
    if not (run := _current(db, seen)):
        return
    workspace = workspaces.get(db, run.workspace_id)
    if run.status != "running":  # whoever woke the workspace means to use it
        unremovable = "it stopped before the run's end was stored"
    elif roles.is_shared(db, workspace.id):
        unremovable = "it is shared"
    else:
        unremovable = runs.other_use(db, workspace.id, run.id)
    now = time.time()
    run.finished_at = min(max(state.finished_at or now, run.started_at), now)
    run.status, run.reason, run.exit_code = state.status, state.reason or "", state.exit_code
    run.following = False
    db.execute(delete(RunPatch).filter_by(run_id=run.id))
    if patch is not None:
        db.add(RunPatch(run_id=run.id, content=patch))
    lacks = [f"its patch is not stored: {problem}"] if patch is None else []
    lacks += [f"its patch lacks {problem}"] if patch is not None and problem else []
    lacks += [_CUT] if run.log_cut else []
    run.note = "; ".join(lacks)
    if run.options.remove and (lacks or unremovable):
        run.note = f"the workspace was kept, since {run.note or unremovable}"
    elif run.options.remove:
        trash.put(db, workspace.id, run.owner_id, disposable=True)
        run.removed = True
    runs.gather_hosts(db, workspace)


def give_up(db: Transaction, seen: Run, reason: str) -> None:
    """Stops mirroring a run that its sandbox will never report on."""
    if run := _current(db, seen):
        run.following = False
        if run.status == "running":
            _fail(db, run, reason, "its log may be incomplete", kept=True)
            runs.gather_hosts(db, workspaces.get(db, run.workspace_id))


def lose_all(db: Transaction, workspace: Workspace) -> None:
    """Fails the running runs of a workspace whose sandbox has stopped."""
    gone = workspace.observed == "deleted"
    for run in db.scalars(select(Run).filter_by(workspace_id=workspace.id, following=True)).all():
        run.following = not gone
        if gone:
            lack = "its log may be incomplete, and its patch went with the workspace"
            if run.status == "running":
                _fail(db, run, "its workspace was deleted", lack, kept=False)
            run.note = lack
        elif run.status == "running" and workspace.in_trash:
            lack = "the rest of its log is read if the workspace is restored and started"
            _fail(db, run, "its workspace was deleted", lack, kept=False)
        elif run.status == "running":
            reason = f"its sandbox stopped: {workspace.message or workspace.last_stop}"
            lack = "the rest of its log is read when the workspace next starts"
            _fail(db, run, reason.removesuffix(": "), lack, kept=True)
    workspace.run_hosts = []


def _fail(db: Transaction, run: Run, reason: str, lack: str, *, kept: bool) -> None:
    run.status, run.reason, run.finished_at = "failed", reason, time.time()
    run.note = f"{lack}, so the workspace was kept" if kept and run.options.remove else lack
    run.expected_until = 0
    db.execute(delete(RunPatch).filter_by(run_id=run.id))  # any patch is from an earlier leg
