"""Tokens and sandbox hours.

A sandbox counts from when it is seen running with an owner until it is last known to have run.
Controllers confirm that periodically. So after an outage of the controller, a sandbox that died
during it is not billed for it, and one that ran through it is.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, case, func, select, true, update
from sqlalchemy.orm import Session as Transaction

from onggi_controller.store.tables import (
    Organization,
    Run,
    RunAccount,
    RunTag,
    TokenUse,
    Uptime,
    User,
    Workspace,
)
from onggi_schema.api.runs import Grouping

BEAT_SECONDS = 30.0
# A sandbox that was confirmed this recently is being watched, so its end is noticed at once.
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
    """Begins or ends the workspace's uptime to match its row. Returns the current uptime."""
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


def charge(run: Run, user_id: str) -> None:
    """From now on the run counts for this user."""
    for account in run.accounts[-1:]:
        account.last_token, account.ended_at = run.tokens, run.finished_at or time.time()
    run.accounts.append(RunAccount(user_id=user_id, first_token=run.tokens or 0))


def take_back_charge(run: Run) -> None:
    del run.accounts[-1:]
    for account in run.accounts[-1:]:
        account.last_token = None


def keep_tags(db: Transaction, workspace: Workspace, whose: ColumnElement[bool]) -> None:
    """Freezes the tags for users who lose the workspace, so their usage shows no later tags."""
    its_runs = RunAccount.run_id.in_(select(Run.id).filter_by(workspace_id=workspace.id))
    live = update(RunAccount).where(its_runs, whose, RunAccount.former_tags.is_(None))
    db.execute(live.values(former_tags=workspace.tags))


def close_account(db: Transaction, workspace: Workspace, recipient_id: str) -> None:
    """Before a transfer: past usage stays with the old owner, and the rest is the new one's."""
    keep_tags(db, workspace, RunAccount.user_id != recipient_id)
    for run in db.scalars(select(Run).filter_by(workspace_id=workspace.id, status="running")).all():
        charge(run, recipient_id)
    if uptime := track(db, workspace):
        _end(uptime, time.time())
    its_own = update(Uptime).filter_by(workspace_id=workspace.id, former_owner_id=None)
    db.execute(its_own.values(former_owner_id=workspace.owner_id, former_tags=workspace.tags))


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
    """Records that these instances, given by sandbox id, were just seen running."""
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
    uptimes = select(payer, Workspace.tags, Uptime.former_tags, end - start)
    uptimes = uptimes.join_from(Workspace, Uptime).where(whose, end > start)
    for owner_id, tags, former_tags, seconds in db.execute(uptimes):
        for total in groups_of(owner_id, tags if former_tags is None else former_tags):
            total.seconds += seconds

    for (user, _), (tags, tokens) in _run_totals(db, since, now, user_id).items():
        for total in groups_of(user, tags):
            total.runs += 1
            total.tokens += tokens
    return [(*group, groups[group]) for group in sorted(groups)]


def _run_totals(
    db: Transaction, since: float, now: float, user_id: str | None
) -> dict[tuple[str, str], tuple[dict[str, str], int]]:
    """The tags and the tokens, by user and run."""
    whose = RunAccount.user_id == user_id if user_id else true()
    active = whose & (func.coalesce(RunAccount.ended_at, Run.finished_at, now) >= since)
    run_tags = defaultdict[str, dict[str, str]](dict)
    for tag in db.scalars(select(RunTag).join(Run).join(RunAccount).where(active)):
        run_tags[tag.run_id][tag.key] = tag.value
    earlier = select(func.sum(TokenUse.tokens)).where(
        TokenUse.run_id == Run.id, TokenUse.minute < int(max(since, 0) // 60)
    )
    accounts = select(RunAccount, Run.tokens, Workspace.tags, earlier.scalar_subquery())
    accounts = accounts.join_from(RunAccount, Run).join(Workspace).order_by(RunAccount.number)
    found: dict[tuple[str, str], tuple[dict[str, str], int]] = {}
    for account, so_far, tags, too_early in db.execute(accounts.where(active)):
        last = so_far if account.last_token is None else account.last_token
        tokens = max(0, last - max(account.first_token, int(too_early or 0)))
        key = account.user_id, account.run_id
        known = tags if account.former_tags is None else account.former_tags
        found[key] = known | run_tags[account.run_id], found.get(key, ({}, 0))[1] + tokens
    return found
