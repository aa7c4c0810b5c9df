"""Tokens and sandbox hours.

A sandbox counts from when it is seen running with an owner until it is last known to have run.
Controllers confirm it at every beat, so one that died unwatched is not billed for the outage, and
one that ran through the outage is.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import case, func, select, true, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.run_tables import Run, RunTag, TokenUse, Uptime
from onggi_controller.store.tables import Organization, User, Workspace
from onggi_schema.api.runs import Grouping

BEAT_SECONDS = 30.0
# A sandbox that was confirmed this lately is being watched, so its end is noticed as it happens.
_WATCHED_SECONDS = 1.5 * BEAT_SECONDS


@dataclass
class Total:
    runs: int = 0
    tokens: int = 0
    seconds: float = 0


def add_tokens(db: Transaction, run_id: str, tokens: int) -> None:
    minute = int(time.time() // 60)
    if use := db.get(TokenUse, (run_id, minute)):
        use.tokens += tokens
    else:
        db.add(TokenUse(run_id=run_id, minute=minute, tokens=tokens))


def track(db: Transaction, workspace: Workspace) -> Uptime | None:
    """Begin or end its uptime to match the row. Gives the one that is going on."""
    now = time.time()
    counts = workspace.owner_id and workspace.observed != "deleted"
    instance = workspace.proven_instance if counts else ""
    uptime = db.scalar(select(Uptime).filter_by(workspace_id=workspace.id, ongoing=True))
    if uptime and uptime.instance != instance:
        _end(uptime, now)
        uptime = None
    if instance and not uptime:
        uptime = Uptime(workspace_id=workspace.id, instance=instance, started_at=now, seen_at=now)
        db.add(uptime)
    return uptime


def close_account(db: Transaction, workspace: Workspace) -> None:
    """Before it changes hands: its hours so far stay with its present owner."""
    if uptime := track(db, workspace):
        _end(uptime, time.time())
    its_own = update(Uptime).filter_by(workspace_id=workspace.id, former_owner_id=None)
    db.execute(its_own.values(former_owner_id=workspace.owner_id))


def _end(uptime: Uptime, now: float) -> None:
    if now - uptime.seen_at < _WATCHED_SECONDS:
        uptime.seen_at = max(uptime.seen_at, now)
    uptime.ongoing = False


def counting(db: Transaction) -> dict[str, str]:
    """The instance of each sandbox that is thought to run for an owner."""
    query = select(Workspace.sandbox_id, Workspace.proven_instance).where(
        Workspace.observed.in_(["starting", "ready"]),
        Workspace.owner_id.is_not(None),
        Workspace.proven_instance != "",
    )
    return {sandbox_id: instance for sandbox_id, instance in db.execute(query)}  # noqa: C416


def confirm(db: Transaction, instances: Mapping[str, str]) -> None:
    """These instances, by sandbox, were just seen running."""
    for workspace in db.scalars(select(Workspace).where(Workspace.sandbox_id.in_(instances))).all():
        uptime = track(db, workspace)
        if uptime and uptime.instance == instances[workspace.sandbox_id]:
            uptime.seen_at = max(uptime.seen_at, time.time())


def totals(
    db: Transaction, by: Grouping, since: float, user_id: str | None
) -> list[tuple[str, str, Total]]:
    """The organization, the key and the total of each group, for one user or for everyone."""
    payer = func.coalesce(Uptime.former_owner_id, Workspace.owner_id)
    whose = payer == user_id if user_id else true()
    people = select(User.id, Organization.name, User.name).join(Organization)
    names = {each: (organization, name) for each, organization, name in db.execute(people)}
    groups = defaultdict[tuple[str, str], Total](Total)

    def groups_of(owner_id: str | None, tags: Mapping[str, str]) -> Iterable[Total]:
        organization, name = names[owner_id or ""]
        keys: Sequence[str] = [name] if by == "user" else [f"{k}:{v}" for k, v in tags.items()]
        return [groups[organization, key] for key in keys or [""]]

    now = time.time()
    watched = Uptime.ongoing & (Uptime.seen_at > now - _WATCHED_SECONDS)
    end = case((watched, now), else_=Uptime.seen_at)
    start = case((Uptime.started_at < since, since), else_=Uptime.started_at)
    uptimes = select(payer, Workspace.tags, end - start).join_from(Workspace, Uptime)
    for owner_id, tags, seconds in db.execute(uptimes.where(whose, end > start)):
        for total in groups_of(owner_id, tags):
            total.seconds += seconds

    started = Run.owner_id == user_id if user_id else true()
    active = started & (func.coalesce(Run.finished_at, now) >= since)
    run_tags = defaultdict[str, dict[str, str]](dict)
    for tag in db.scalars(select(RunTag).join(Run).join(Workspace).where(active)):
        run_tags[tag.run_id][tag.key] = tag.value
    spent = select(func.sum(TokenUse.tokens)).where(
        TokenUse.run_id == Run.id, TokenUse.minute >= int(max(since, 0) // 60)
    )
    runs = select(Run.id, Run.owner_id, Workspace.tags, spent.scalar_subquery())
    for run_id, owner_id, tags, tokens in db.execute(runs.join_from(Run, Workspace).where(active)):
        for total in groups_of(owner_id, tags | run_tags[run_id]):
            total.runs += 1
            total.tokens += int(tokens or 0)
    return [(*group, groups[group]) for group in sorted(groups)]
