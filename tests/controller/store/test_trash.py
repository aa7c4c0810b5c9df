"""The trash in the store, on both databases: what it hides, gives back, and gives up for room."""

import asyncio
import time
import uuid
from dataclasses import asdict

import pytest
from sqlalchemy import select

from onggi_controller.errors import ConflictError, NoRoomError, NotFoundError
from onggi_controller.store import (
    activity,
    audit,
    organizations,
    purges,
    quotas,
    runs,
    sandboxes,
    secrets,
    shares,
    trash,
    workspaces,
)
from onggi_controller.store.tables import Workspace
from onggi_schema.api.runs import NewRun
from onggi_schema.api.secrets import NewSecret
from tests.controller.replicas import SMALL


def limit(store, whose="quota", **amounts):
    store.do(lambda db: setattr(organizations.named(db, "default"), whose, amounts))


def trashed(store, owner, name="app", **options):
    made = store.create(owner, name)
    store.observe(made.sandbox_id, observed="hibernated", desired="hibernated", has_volume=True)
    return store.do(trash.put, made.id, owner, **options)


def names(store, owner):
    return [each.name for each in store.do(trash.listed, owner)]


def flood(db, owner, number, **options):
    for _ in range(number):
        row = Workspace(id=str(uuid.uuid4()), name="job", **asdict(SMALL))
        workspaces.create(db, owner, row, unique_name=False)
        trash.put(db, row.id, owner, **options)


def test_a_deleted_workspace_is_hidden_and_returns_without_secrets_or_shares(store):
    owner, guest = store.user(), store.user("guest")
    first = store.create(owner)
    secret = NewSecret(value="made-up-value", hosts=["a.test"])
    for scope, name in ((first.id, "OWN"), (None, "LENT")):
        store.do(secrets.put, owner, scope, name, secret, lambda *_: "sealed")
    store.do(secrets.allow, owner, first.id, "LENT", ["a.test"])
    store.do(shares.put, first.id, owner, "guest", False)

    store.do(trash.put, first.id, owner)
    assert [(each.name, each.permissions) for each in store.do(secrets.of_user, owner)] == [
        ("LENT", [])
    ]
    for user in (owner, guest):
        assert store.do(workspaces.page, user, 0, 10, shared_too=True)[0] == []
        for reference in ("app", first.id, first.id[:8], "user/app"):
            assert store.do(workspaces.matching, user, reference) == []
    with pytest.raises(NotFoundError, match=f"onggi restore {first.id}"):
        store.create(owner, workspace_id=first.id)
    assert store.do(sandboxes.census)["trashed"] == 1
    assert store.create(owner).name == "app"

    back = store.do(trash.restore, first.id, owner)
    assert (back.name, back.desired, names(store, owner)) == ("app-2", "hibernated", [])
    assert store.do(workspaces.matching, guest, first.id) == []
    with pytest.raises(ConflictError):  # as the late clean-up of its first teleport would ask
        store.do(trash.purge, first.id, owner, only_unused=True)
    deleted, restored = store.do(audit.newest, 2, first.id)
    assert (deleted.action, deleted.details) == ("workspace.delete", {"secrets": ["LENT", "OWN"]})
    assert restored.action == "workspace.restore"


def test_expiry_goes_to_the_trash_once_and_a_restored_workspace_gets_its_time_again(store):
    owner = store.user()
    made = store.create(owner)
    store.observe(made.sandbox_id, observed="hibernated", desired="hibernated", stopped_at=1)
    assert store.do(activity.delete_asleep, 2, 10) == [made.sandbox_id]
    assert (names(store, owner), store.do(activity.delete_asleep, 2, 10)) == (["app"], [])
    store.do(trash.restore, made.id, owner)
    assert store.do(activity.delete_asleep, 2, 10) == []


def test_time_purges_a_workspace_but_only_its_owner_erases_its_runs(store):
    owner = store.user()
    made = {name: store.create(owner, name) for name in ("old", "new")}
    for name, each in made.items():
        store.do(runs.add, name, owner, NewRun(workspace=each.id, prompt="a", command=["a"]), 1)
        made[name] = store.do(trash.put, each.id, owner)
    ids = [each.id for each in made.values()]

    store.do(purges.expire, made["old"].deleted_at)
    assert (names(store, owner), store.do(trash.purged, ids, owner)) == (["new"], ids[:1])
    assert store.do(trash.purged, ids, store.user("stranger")) == []
    with pytest.raises(NotFoundError, match="not in your trash"):
        store.do(trash.restore, ids[0], owner)
    store.do(trash.purge, ids[1], owner)
    assert [each.id for each in store.do(runs.page, owner, None, [], 0, 10)[0]] == ["old"]


@pytest.mark.parametrize("amounts", [{"count": 3}, {"disk_bytes": 3 * SMALL.disk_bytes}], ids=str)
def test_the_oldest_gives_way_to_its_owners_quota_and_only_if_that_helps(store, amounts):
    owner, other = store.user(), store.user("other")
    limit(store, "user_quota", memory_bytes=SMALL.memory_bytes, **amounts)
    trashed(store, other, "theirs")
    for name in "abc":
        trashed(store, owner, name)
    assert store.do(quotas.usage_and_limits, owner)[1][0]["count"] == 0
    store.create(owner)
    assert names(store, owner) == ["c", "b"]
    with pytest.raises(NoRoomError, match="memory"):
        store.create(owner)
    assert (names(store, owner), names(store, other)) == (["c", "b"], ["theirs"])


def test_a_restore_beyond_a_lowered_quota_is_refused_and_loses_nothing(store):
    gone = trashed(store, owner := store.user())
    store.create(owner, "other")
    limit(store, count=1)
    with pytest.raises(NoRoomError, match="quota exceeded"):
        store.do(trash.restore, gone.id, owner)
    assert names(store, owner) == ["app"]


def test_a_thousand_deletions_fill_nothing_and_push_out_nobody_elses(store):
    ada, ci = store.user("ada"), store.user("ci")
    for name in "abc":
        trashed(store, ada, name)
    trashed(store, ci, "by hand")
    store.do(flood, ci, 30 if store.stores[0].shared else 900, disposable=True)
    assert names(store, ci) == ["job"] * trash.MAX_DISPOSABLE + ["by hand"]
    store.do(flood, ci, trash.MAX_TRASHED + 1)
    assert len(names(store, ci)) == trash.MAX_DISPOSABLE + trash.MAX_TRASHED

    # The organization's quota leaves the job less of the trash than Ada has.
    limit(store, count=5)
    store.do(flood, ci, 10)
    store.create(ada)
    assert (names(store, ada), names(store, ci)) == (["c", "b", "a"], ["job"])
    assert store.do(purges.next_to_go).owner_id == ci


def test_a_claim_that_the_whole_trash_has_no_room_for_purges_none(store):
    first, _ = (trashed(store, store.user(name)) for name in ("ada", "bob"))
    assert store.do(purges.free_volume, 2 * SMALL.disk_bytes + 1) is None
    assert store.do(purges.free_volume, 2 * SMALL.disk_bytes).id == first.id


def test_of_a_restore_and_a_purge_on_two_replicas_only_one_happens(store):
    owner = store.user()

    async def race(made):
        restoring = store.stores[0].write(trash.restore, made.id, owner)
        purge = store.stores[1].write(purges.expire, time.time())
        return (await asyncio.gather(restoring, purge, return_exceptions=True))[0]

    for _ in range(5):
        refused = isinstance(asyncio.run(race(made := trashed(store, owner))), NotFoundError)
        desired = select(Workspace.desired).filter_by(id=made.id)
        assert store.do(lambda db, q=desired: db.scalar(q)) == (
            "deleted" if refused else "hibernated"
        )
